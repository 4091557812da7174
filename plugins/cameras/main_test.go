package main

import (
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

// windowOf puts the messages of camera a in one window, each by way of a merge.
func windowOf(t *testing.T, payloads ...string) string {
	t.Helper()
	host, err := sdktest.Open(plugin.Instance(), `{"camera":"token:2"}`, abi.SettingUntimed)
	if err != nil {
		t.Fatal(err)
	}
	var parts [][]byte
	for _, payload := range payloads {
		outputs, err := host.Extract(abi.Record{Subject: []byte("cameras.a"), Payload: []byte(payload)})
		if err != nil {
			return err.Error()
		}
		part, err := host.Add(nil, outputs...)
		parts = append(parts, part)
		if err != nil {
			t.Fatal(err)
		}
	}
	merged, err := host.Merge(parts...)
	if err != nil {
		t.Fatal(err)
	}
	result, err := host.Finish(abi.Window{Accumulator: merged})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func stream(inside string) string {
	return `<MetadataStream xmlns="` + onvifNamespace + `" xmlns:n="` + notificationNamespace + `" xmlns:tt="urn:vendor">` + inside + `</MetadataStream>`
}

func numbered(count int, format string) (text string) {
	for i := range count {
		text += fmt.Sprintf(format, i)
	}
	return text
}

func gzipped(text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text)) // a Builder cannot fail
	_ = w.Close()
	return packed.String()
}

func TestMessages(t *testing.T) {
	const (
		frame   = `<Frame UtcTime="2026-03-01T10:00:00.05">`
		message = `<Message UtcTime="2026-03-01T10:00:00Z">`
		human   = `"frames":1,"objects":[{"id":7,"class":"Human","likelihood":0.9,"box":[1,2,3,4]}]}`
		motion  = `"frames":0,"events":[{"topic":"tns1:Motion","items":{"State":"true"}}]}`
	)
	nested := func(depth int) string {
		return stream(strings.Repeat("<a>", depth-1) + strings.Repeat("</a>", depth-1))
	}
	for _, c := range []struct{ payload, want string }{
		{"\ufeff" + stream(frame+`<Object ObjectId="7"><Appearance><Shape><BoundingBox left="1" top="2" right="3" bottom="4"/></Shape><Class>
			<Type Likelihood="0.1">Animal</Type><ClassCandidate><Type>Human</Type><Likelihood>0.9</Likelihood></ClassCandidate></Class></Appearance></Object></Frame>`), human},
		{`{"Frame":[{"@UtcTime":"2026-03-01T10:00:00.05","Object":{"@ObjectId":7,"Appearance":{"Shape":{"BoundingBox":{"@left":1,"@top":2,"@right":"3","@bottom":4}},
			"Class":{"Type":[{"@Likelihood":0.9,"#text":"Human"}]}}}}]}`, human},
		{stream(`<n:NotificationMessage><n:Topic>tns1:Motion</n:Topic><n:Message>` + message + `<Data><SimpleItem Name="State" Value="true"/></Data></Message></n:Message></n:NotificationMessage>`), motion},
		{`{"Topic":"tns1:Motion","Message":{"Message":{"@UtcTime":"2026-03-01T10:00:00Z","Data":{"SimpleItem":[{"@Name":"State","@Value":true}]}}}}`, motion},
		{stream(`<tt:Frame UtcTime="soon"/>` + frame + `<tt:Object/></Frame>` + frame + `</Frame>`), `{"camera":"a","frames":2}`},
		{stream(frame + numbered(maxObjects, `<Object ObjectId="%d"/>`) + `</Frame>`), `{"id":63}]}`},
		{stream(frame + numbered(maxObjects+1, `<Object ObjectId="%d"/>`) + `</Frame>`), `{"id":63}],"truncated":true}`},
		{stream(strings.Repeat(message+`</Message>`, maxEvents)), `{}]}`},
		{stream(strings.Repeat(message+`</Message>`, maxEvents+1)), `{}],"truncated":true}`},
		{stream(message + `<Data>` + numbered(maxItems+1, `<SimpleItem Name="%02d"/>`) + `</Data></Message>`), `"15":""}`},
		{stream(`<n:Topic>` + strings.Repeat("x", maxTextBytes+1) + `</n:Topic>` + message + `</Message>`), `"` + strings.Repeat("x", maxTextBytes) + `"`},
		{nested(maxDepth), `{"cameras":null}`},

		{`{"UtcTime":"2026-03-01T10:00:00Z","Source":{"Token":1},"Data":{"State":true,"Message":"hello","Shape":{"x":1}}}`,
			`"frames":0,"events":[{"items":{"Message":"hello","State":"true","Token":"1"}}]}`},
		{`{"Topic":"tns1:Motion","UtcTime":"2026-03-01T10:00:00Z","Data":{"SimpleItem":[{"Name":"State","Value":"true"}]}}`, motion},
		{`{"UtcTime":"2026-03-01T10:00:00Z","Data":{"Frame":{"@UtcTime":1}}}`, `{"camera":"a","frames":1}`},
		{stream(frame + `<Object UUID="b"/><Object UUID="a"/><Object UUID="b"/><Object ObjectId="0" UUID="c"/></Frame>`),
			`"objects":[{"id":0,"uuid":"c"},{"uuid":"a"},{"uuid":"b"}]`},
		{gzipped(stream(frame + `</Frame>`)), `"frames":1`},
		{gzipped(fmt.Sprintf("%*s", maxUnpackedBytes, `{"Frame":{"@UtcTime":1}}`)), `"frames":1`},

		{gzipped(strings.Repeat(" ", maxUnpackedBytes+1)), "unpacks to more than 64 KiB"},
		{gzipped(stream(strings.Repeat("<a/>", maxDelimiters))), "unpacks to more than 6000 tags"},
		{gzipped(stream(""))[:30], "unpack gzip: unexpected EOF"},
		{`{"UtcTime":"soon","Data":{}}`, `the UtcTime of a JSON event is "soon"`},
		{stream(frame + `<Object ObjectId="x" UUID="a"/></Frame>`), `ObjectId is "x"`},
		{nested(maxDepth + 1), "deeper than 32"},
		{strings.Repeat(`{"a":`, maxDepth+1) + "1" + strings.Repeat("}", maxDepth+1), "deeper than 32"},
		{`<Frame UtcTime="1"/>`, "no element is in the namespace"},
		{stream(`<Frame/>`), `camera "a": the UtcTime of a Frame is ""`},
		{stream(frame + `<Object/></Frame>`), "neither an ObjectId nor a UUID"},
		{stream(frame + `<Object ObjectId="1"><Appearance><Class><Type Likelihood="NaN"/></Class></Appearance></Object></Frame>`), "Likelihood"},
		{stream(frame), "XML syntax error"},
		{"hello", "neither XML nor"},
	} {
		if got := windowOf(t, c.payload); !strings.Contains(got, c.want) {
			t.Errorf("%s\ngot %s, want %s", c.payload, got, c.want)
		}
	}
}

func TestAnObjectIsListedAsLastSeen(t *testing.T) {
	const frame = `{"Frame":{"@UtcTime":%d,"Object":{"@ObjectId":1,"Appearance":{"Class":{"Type":%q}}}}}`
	early, late := fmt.Sprintf(frame, 1, "Animal"), fmt.Sprintf(frame, 2, "Human")
	const want = `{"cameras":[{"camera":"a","frames":2,"objects":[{"id":1,"class":"Human"}]}]}`
	if a, b := windowOf(t, early, late), windowOf(t, late, early); a != want || b != want {
		t.Errorf("got %s and %s", a, b)
	}
}

func TestEachAnalyticsModuleNumbersItsOwnObjects(t *testing.T) {
	frame := func(module string) string {
		return stream(`<Frame UtcTime="1" Source="` + module + `"><Object ObjectId="1"/></Frame>`)
	}
	const want = `"objects":[{"id":1,"source":"faces"},{"id":1,"source":"plates"}]`
	if got := windowOf(t, frame("plates"), frame("faces"), frame("plates")); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestTheTopicOfAJSONEvent(t *testing.T) {
	for subject, want := range map[string]string{
		"site.gate.onvif-ej.VideoSource.MotionAlarm.&1.Rule": "VideoSource/MotionAlarm",
		"onvif-ej.Device.Trigger":                            "Device/Trigger",
		"cameras.gate":                                       "",
	} {
		if got := topicOf(subject); got != want {
			t.Errorf("%s: got %q, want %q", subject, got, want)
		}
	}
}

func TestWhereTheCameraIsNamed(t *testing.T) {
	record := abi.Record{Subject: []byte("site.a"), Headers: (&abi.Header{Name: []byte("Id"), Value: []byte("b")}).Append(nil), Payload: []byte(`{"Frame":{"@UtcTime":1}}`)}
	for camera, want := range map[string]string{"": "site.a", "header:Id": "b", "token:3": "the message names no camera", "token:0": "write subject"} {
		var outputs []abi.Output
		host, err := sdktest.Open(plugin.Instance(), `{"camera":"`+camera+`"}`, abi.SettingUntimed)
		if err == nil {
			outputs, err = host.Extract(record)
		}
		if err != nil && !strings.HasPrefix(err.Error(), want) || err == nil && string(outputs[0].Partition) != want {
			t.Errorf("%q: got %v, %v, want %q", camera, outputs, err, want)
		}
	}
}
