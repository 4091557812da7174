package abi

import "testing"

func TestCompatible(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"a/b/c", "a/b/c", true},
		{"a/b/c", "a/b/d", false},
		{"wasmark-types:1;a/b/c", WithTypes("a/b/c", "1"), true},
		{WithTypes("a;b", "1"), "a;b", true},
		{WithTypes("a", "1"), WithTypes("a", "2"), false},
		{WithTypes("a", "1"), WithTypes("b", "1"), false},
		{WithTypes("a", "1"), "b", false},
		{"other;a", "a", false},
	} {
		if Compatible(c.a, c.b) != c.want || Compatible(c.b, c.a) != c.want {
			t.Errorf("%q and %q: want %t in both orders", c.a, c.b, c.want)
		}
	}
}
