package table

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/targetsync/targetsync/internal/wiring"
)

const (
	formatAttribute  = "format"
	versionAttribute = "version"
	specAttribute    = "spec"
	bodyAttribute    = "body"
	packedAttribute  = "packed"

	maxPartitionBytes = 2048
	maxSortBytes      = 1024
)

type attributes = map[string]types.AttributeValue

func (k Key) check() error {
	if k.Partition == "" || k.Sort == "" || len(k.Partition) > maxPartitionBytes || len(k.Sort) > maxSortBytes ||
		!utf8.ValidString(k.Partition) || !utf8.ValidString(k.Sort) {
		return fmt.Errorf("%.80q/%.80q is not a key: its parts must be 1 to %d and 1 to %d bytes of UTF-8",
			k.Partition, k.Sort, maxPartitionBytes, maxSortBytes)
	}
	return nil
}

func (it Item) check() error {
	if err := it.Key.check(); err != nil {
		return err
	}
	if size := it.Size(); size > MaxItemBytes {
		return fmt.Errorf("%q/%q would be %d bytes: %w", it.Partition, it.Sort, size, ErrTooLarge)
	}
	// The SDK would replace the bad bytes without a word.
	if !utf8.ValidString(it.Version) || !utf8.ValidString(it.Spec) || !utf8.ValidString(it.Body) {
		return fmt.Errorf("%q/%q holds text that is not UTF-8; save it as UTF-8", it.Partition, it.Sort)
	}
	return nil
}

// checkAll lets a batch be refused whole, before any of it is applied.
func checkAll(items []Item, keys []Key) error {
	for _, item := range items {
		if err := item.check(); err != nil {
			return err
		}
	}
	for _, key := range keys {
		if err := key.check(); err != nil {
			return err
		}
	}
	return nil
}

// Size is the bytes that count towards MaxItemBytes: the names and values of the attributes.
func (it Item) Size() int {
	size := 0
	add := func(name string, valueBytes int) {
		if valueBytes > 0 {
			size += len(name) + valueBytes
		}
	}
	add(wiring.PartitionKey, len(it.Partition))
	add(wiring.SortKey, len(it.Sort))
	add(versionAttribute, len(it.Version))
	add(specAttribute, len(it.Spec))
	add(bodyAttribute, len(it.Body))
	add(packedAttribute, len(it.Packed))
	if it.Format != 0 {
		add(formatAttribute, numberBytes(int64(it.Format)))
	}
	if !it.ExpiresAt.IsZero() {
		add(wiring.ExpiryAttribute, numberBytes(ceilSeconds(it.ExpiresAt)))
	}
	return size
}

// numberBytes follows DynamoDB's estimate: a byte for every two digits, and one more.
func numberBytes(n int64) int { return (len(strconv.FormatInt(n, 10))+1)/2 + 1 }

// ceilSeconds rounds up, so that a lease never ends sooner than its holder believes.
func ceilSeconds(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func encodeKey(k Key) attributes {
	return attributes{wiring.PartitionKey: text(k.Partition), wiring.SortKey: text(k.Sort)}
}

func encode(it Item) attributes {
	attrs := encodeKey(it.Key)
	for name, value := range map[string]string{versionAttribute: it.Version, specAttribute: it.Spec, bodyAttribute: it.Body} {
		if value != "" {
			attrs[name] = text(value)
		}
	}
	if it.Format != 0 {
		attrs[formatAttribute] = number(int64(it.Format))
	}
	if len(it.Packed) > 0 {
		attrs[packedAttribute] = &types.AttributeValueMemberB{Value: it.Packed}
	}
	if !it.ExpiresAt.IsZero() {
		attrs[wiring.ExpiryAttribute] = number(ceilSeconds(it.ExpiresAt))
	}
	return attrs
}

// decode cannot fail: people write items too, and one bad item must not hide the others.
func decode(attrs attributes) Item {
	d := decoder{attrs: attrs}
	it := Item{
		Key:     Key{Partition: d.text(wiring.PartitionKey), Sort: d.text(wiring.SortKey)},
		Format:  int(d.integer(formatAttribute)),
		Version: d.text(versionAttribute),
		Spec:    d.text(specAttribute),
		Body:    d.text(bodyAttribute),
		Packed:  d.binary(packedAttribute),
	}
	if seconds := d.integer(wiring.ExpiryAttribute); seconds != 0 {
		it.ExpiresAt = time.Unix(seconds, 0).UTC()
	}
	it.Malformed = strings.Join(d.faults, "; ")
	return it
}

type decoder struct {
	attrs  attributes
	faults []string
}

func (d *decoder) text(name string) string {
	if value, ok := d.attrs[name].(*types.AttributeValueMemberS); ok {
		return value.Value
	}
	d.faultIfPresent(name, "a string (S)")
	return ""
}

func (d *decoder) binary(name string) []byte {
	if value, ok := d.attrs[name].(*types.AttributeValueMemberB); ok {
		return value.Value
	}
	d.faultIfPresent(name, "binary (B)")
	return nil
}

func (d *decoder) integer(name string) int64 {
	if value, ok := d.attrs[name].(*types.AttributeValueMemberN); ok {
		if n, err := strconv.ParseInt(value.Value, 10, 64); err == nil {
			return n
		}
	}
	d.faultIfPresent(name, "a whole number (N)")
	return 0
}

func (d *decoder) faultIfPresent(name, want string) {
	if _, present := d.attrs[name]; present {
		d.faults = append(d.faults, fmt.Sprintf("the attribute %q must be %s", name, want))
	}
}
