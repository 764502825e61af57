package queue_test

import (
	"testing"

	"github.com/targetsync/targetsync/internal/queue"
)

func TestEncode(t *testing.T) {
	got, err := queue.Message{Binding: "orders", Cause: "\uffff", At: noon}.Encode()
	if want := `{"binding":"orders","cause":"\uffff","at":"2026-03-10T12:00:00Z"}`; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestDecodeRefuses(t *testing.T) {
	for _, body := range []string{
		``, `orders`, `null`, `[]`, `{}`, `{"binding":1}`, `{"binding":"a","force":true}`, `{"binding":"a"}}`,
		`{"binding":"a"}{"binding":"b"}`, `{"binding":"a","at":"noon"}`, `{"binding":"a","sweepEveryNanos":-1}`,
	} {
		if m, err := queue.Decode(body); err == nil {
			t.Errorf("Decode(%q) = %+v; want an error", body, m)
		}
	}
}
