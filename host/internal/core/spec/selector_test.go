package spec

import "testing"

func TestSelector(t *testing.T) {
	labels := map[string]string{"tier": "gold", "team": "web"}
	for text, want := range map[string]bool{
		"": true, "tier=gold": true, "tier == gold, team": true, "tier!=tin": true, "zone!=a": true, "!zone": true,
		"tier=tin": false, "tier=gold,team=data": false, "tier!=gold": false, "zone": false, "zone=": false, "!tier": false,
	} {
		if s, err := ParseSelector(text); err != nil || s.Matches(labels) != want {
			t.Errorf("%q: want %t, got the opposite or %v", text, want, err)
		}
	}
	for _, text := range []string{",", "a,", "=a", "!", "!a=b", "tier in (gold)"} {
		if _, err := ParseSelector(text); err == nil {
			t.Errorf("%q is taken for a selector", text)
		}
	}
}
