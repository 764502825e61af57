package queue_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/targetsync/targetsync/internal/queue"
)

func TestMemoryConforms(t *testing.T) {
	conform(t, func(*testing.T) subject {
		q := queue.NewMemory(queue.MemoryConfig{Now: func() time.Time { return noon }})
		return subject{q, func() (due []string, delayed int) {
			received := q.Receive(math.MaxInt)
			for _, m := range received {
				due = append(due, m.Body)
			}
			q.Delete(received...)
			return due, q.Len()
		}}
	})
}

func TestMemoryRedeliversThenGivesUp(t *testing.T) {
	now := noon
	q := queue.NewMemory(queue.MemoryConfig{Now: func() time.Time { return now }, Visibility: time.Minute, MaxReceives: 3})
	q.SendBody("junk")
	for count := 1; count <= 3; count++ {
		got := q.Receive(10)
		if len(got) != 1 || got[0].Attributes["ApproximateReceiveCount"] != strconv.Itoa(count) {
			t.Fatalf("delivery %d: got %+v", count, got)
		}
		if due, _ := q.NextDue(); len(q.Receive(10)) != 0 || due.Sub(now) != time.Minute {
			t.Fatalf("delivery %d: the message is not hidden for a minute", count)
		}
		now = now.Add(time.Minute)
	}
	got, dead := q.Receive(10), q.DeadLetters()
	if _, more := q.NextDue(); len(got) != 0 || more || len(dead) != 1 || dead[0].Body != "junk" {
		t.Errorf("got %+v and dead letters %+v; want one dead letter and an empty queue", got, dead)
	}
}

func TestMemoryIgnoresAnOldReceipt(t *testing.T) {
	now := noon
	q := queue.NewMemory(queue.MemoryConfig{Now: func() time.Time { return now }})
	q.SendBody("body")
	first := q.Receive(1)
	now = now.Add(time.Hour)
	second := q.Receive(1)
	if q.Delete(first...); q.Len() != 1 {
		t.Error("an old receipt deleted the message")
	}
	if q.Delete(second...); q.Len() != 0 {
		t.Error("the latest receipt did not delete the message")
	}
}

func TestMemoryWaitWakesWhenAMessageIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := queue.NewMemory(queue.MemoryConfig{}), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for at, m := range map[time.Duration]queue.Delayed{time.Second: after("cut", 2*time.Hour), time.Minute: after("rounded", time.Millisecond)} {
			time.AfterFunc(at, func() {
				if err := q.Send(ctx, m); err != nil {
					t.Error(err)
				}
			})
		}
		for _, want := range []time.Duration{time.Minute + time.Second, time.Second + queue.MaxDelay} {
			got, err := q.Wait(ctx, 10)
			if err != nil || len(got) != 1 || time.Since(began) != want {
				t.Fatalf("got %+v, %v after %s; want one message after %s", got, err, time.Since(began), want)
			}
			q.Delete(got...)
		}
		if _, err := q.Wait(ctx, 10); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("on an empty queue: got %v; want the context's error", err)
		}
	})
}
