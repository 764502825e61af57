package queue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/targetsync/targetsync/internal/queue"
)

var noon = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

// subject is an empty queue, and a way to take the bodies that are due and count those that are not.
type subject struct {
	queue.Queue
	drain func() (due []string, delayed int)
}

func after(binding string, delay time.Duration) queue.Delayed {
	return queue.Delayed{Message: queue.Message{Binding: binding}, Delay: delay}
}

// conform checks what every Queue must do.
func conform(t *testing.T, open func(*testing.T) subject) {
	var many []queue.Delayed
	for i := range 125 {
		many = append(many, after(fmt.Sprintf("b%03d", i), 0))
	}
	full := queue.Delayed{Message: queue.Message{Binding: "a", Cause: "<é> \"x\"\n\x00\uffff", At: noon.Add(1), SweepEvery: time.Hour}}
	a := after("a", 0)
	for _, tc := range []struct {
		name      string
		send, due []queue.Delayed
		delayed   int
		fails     bool
	}{
		{name: "nothing"},
		{name: "every field", send: []queue.Delayed{full}, due: []queue.Delayed{full}},
		{name: "many batches", send: many, due: many},
		{name: "repeats are kept", send: []queue.Delayed{a, a}, due: []queue.Delayed{a, a}},
		{name: "delays", send: []queue.Delayed{after("a", -time.Hour), after("b", 10*time.Minute), after("c", time.Hour)}, due: []queue.Delayed{a}, delayed: 2},
		{name: "a bad message spares the rest", send: []queue.Delayed{{}, a}, due: []queue.Delayed{a}, fails: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			q := open(t)
			if err := q.Send(t.Context(), tc.send...); (err != nil) != tc.fails {
				t.Errorf("Send = %v; want failure to be %v", err, tc.fails)
			}
			bodies, delayed := q.drain()
			var got []queue.Delayed
			for _, body := range bodies {
				m, err := queue.Decode(body)
				if err != nil {
					t.Fatal(err)
				}
				got = append(got, queue.Delayed{Message: m})
			}
			slices.SortFunc(got, func(a, b queue.Delayed) int { return strings.Compare(a.Binding, b.Binding) })
			if diff := cmp.Diff(tc.due, got); diff != "" || delayed != tc.delayed {
				t.Errorf("%d delayed, want %d; due (-want +got):\n%s", delayed, tc.delayed, diff)
			}
		})
	}
}
