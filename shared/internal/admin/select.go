package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/targetsync/targetsync/internal/suggest"
	"github.com/targetsync/targetsync/internal/table"
	"github.com/targetsync/targetsync/internal/trim"
	"github.com/targetsync/targetsync/shared/api"
	"github.com/targetsync/targetsync/shared/internal/binding"
	"github.com/targetsync/targetsync/shared/internal/store"
)

const (
	// recordsAtOnce bounds the memory that reading the table takes.
	recordsAtOnce = 200
	// A page ends at whichever of these it meets first.
	pageBindings = 500
	pageBytes    = 1 << 20
	pageTime     = 15 * time.Second
	// maxListed bounds the names or errors in one message.
	maxListed = 20
)

// records yields, by name, the named bindings or else all of them, from after a name on. A name
// that does not exist is yielded too.
func (s *Service) records(ctx context.Context, names []string, after string) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		left := slices.DeleteFunc(sortedSet(names), func(name string) bool { return name <= after })
		for more := len(names) == 0 || len(left) > 0; more; {
			var batch []store.Record
			var err error
			if len(names) == 0 {
				batch, err = s.Store.Records(ctx, table.Page{After: after, Limit: recordsAtOnce})
				more = len(batch) == recordsAtOnce
			} else {
				batch, err = s.Store.Load(ctx, left[:min(len(left), recordsAtOnce)]...)
				left = left[len(batch):]
				more = len(left) > 0
			}
			if err != nil {
				yield(store.Record{}, err)
				return
			}
			for _, record := range batch {
				if after = record.Name; !yield(record, nil) {
					return
				}
			}
		}
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// selected yields the bindings that a request is about. The first page refuses a name that does
// not exist before it yields any; later pages skip one, as it has been deleted since.
func (s *Service) selected(ctx context.Context, req api.Request) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		if len(req.Bindings) > 0 && req.After == "" {
			if err := s.mustExist(ctx, req.Bindings); err != nil {
				yield(store.Record{}, err)
				return
			}
		}
		for record, err := range s.records(ctx, req.Bindings, req.After) {
			if (err != nil || record.Exists()) && !yield(record, err) {
				return
			}
		}
	}
}

func (s *Service) mustExist(ctx context.Context, names []string) error {
	var missing, known []string
	for record, err := range s.records(ctx, names, "") {
		if err != nil {
			return err
		}
		if !record.Exists() {
			missing = append(missing, record.Name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	for record, err := range s.records(ctx, nil, "") {
		if err != nil {
			break // Only the suggestion is lost.
		}
		known = append(known, record.Name)
	}
	for i, name := range missing[:min(len(missing), maxListed)] {
		fix := suggest.DidYouMean(name, known)
		if fix == "" {
			fix = "status lists those that exist"
		}
		missing[i] = fmt.Sprintf("there is no binding %q; %s", name, fix)
	}
	return refuse(missing)
}

// refuse returns an *api.InputError with a line for each problem, or nil if there are none.
func refuse(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	if over := trim.List(&problems, maxListed); over > 0 {
		problems = append(problems, fmt.Sprintf("and %d more", over))
	}
	return &api.InputError{Message: strings.Join(problems, "\n")}
}

// page says when a response has to end.
type page struct {
	now          func() time.Time
	began        time.Time
	count, bytes int
	// last is the name that the next page starts after.
	last string
}

func (s *Service) newPage() *page { return &page{now: s.Now, began: s.Now()} }

func (p *page) add(name string, entry any) {
	encoded, _ := json.Marshal(entry) // Encoding the whole response reports an error.
	p.count, p.bytes, p.last = p.count+1, p.bytes+len(encoded), name
}

// full is never true of an empty page, so that each makes progress.
func (p *page) full(ctx context.Context) bool {
	return p.count > 0 && (p.count >= pageBindings || p.bytes >= pageBytes || p.now().Sub(p.began) >= pageTime || !timeForPass(ctx))
}

// current parses a binding's own item.
func (s *Service) current(r store.Record) (binding.Binding, error) {
	if r.SpecErr != nil {
		return binding.Binding{}, r.SpecErr
	}
	if !r.Stored {
		return binding.Binding{}, errors.New("it is being deleted")
	}
	b, err := s.Parser.ParseOne(r.Spec)
	if err == nil && b.Name != r.Name {
		err = fmt.Errorf("its item's key is %q, but its spec has the name %q; make them the same", r.Name, b.Name)
	}
	return b, err
}

// spec returns the canonical text of a binding's own item. Parsing is most of the cost of a long
// list, and is skipped for a text that a pass has already found canonical.
func (s *Service) spec(r store.Record) (string, error) {
	if r.Stored && r.SpecErr == nil && r.Spec != "" && r.Spec == r.State.Spec {
		return r.Spec, nil
	}
	b, err := s.current(r)
	if err != nil {
		return "", err
	}
	return b.JSON(), nil
}

// identity is the part of a binding that says whose it is.
type identity struct {
	Name  string `json:"name"`
	Owner string `json:"owner"`
}

// identify makes out a spec's name and owner, even where the rest of it is invalid.
func (s *Service) identify(spec string) (id identity, ok bool) {
	if json.Unmarshal([]byte(spec), &id) == nil && id.Name != "" {
		return id, true
	}
	b, err := s.Parser.ParseOne(spec)
	return identity{b.Name, b.Owner}, err == nil
}

// owner falls back on the last valid spec, so that a damaged item or a delete disowns nothing.
func (s *Service) owner(r store.Record) string {
	for _, spec := range []string{r.Spec, r.State.Spec} {
		if spec == "" {
			continue
		}
		if id, ok := s.identify(spec); ok {
			return id.Owner
		}
	}
	return ""
}
