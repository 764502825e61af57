package rig

import (
	"encoding/json"
	"strings"
	"sync"
)

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Logs returns all that the functions have logged, as lines of JSON.
func (r *Rig) Logs() string { return r.logs.String() }

// MetricLines returns all that the functions have written in the embedded metric format.
func (r *Rig) MetricLines() string { return r.metrics.String() }

// Sum adds up all that was reported of a metric, such as wiring.MetricPasses.
func (r *Rig) Sum(metric string) (sum int) {
	for _, value := range r.values(metric) {
		sum += value
	}
	return sum
}

// Latest returns the last value of a metric, such as wiring.MetricDegraded, or -1 if it has none.
func (r *Rig) Latest(metric string) int {
	values := append([]int{-1}, r.values(metric)...)
	return values[len(values)-1]
}

func (r *Rig) values(metric string) (values []int) {
	for line := range strings.Lines(r.MetricLines()) {
		var fields map[string]json.RawMessage
		var value int
		if json.Unmarshal([]byte(line), &fields) == nil && json.Unmarshal(fields[metric], &value) == nil {
			values = append(values, value)
		}
	}
	return values
}
