package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"golang.org/x/sync/errgroup"

	"github.com/targetsync/targetsync/internal/awserr"
	"github.com/targetsync/targetsync/internal/backoff"
	"github.com/targetsync/targetsync/internal/wiring"
)

// The most keys in one BatchGetItem call, and the most changes in one BatchWriteItem call.
const (
	GetBatchSize   = 100
	WriteBatchSize = 25
)

const parallelBatches = 4

// ErrNoTable means that the table does not exist.
var ErrNoTable = errors.New("no such DynamoDB table")

type itemAPI interface {
	GetItem(context.Context, *dynamodb.GetItemInput, ...func(*dynamodb.Options)) (*dynamodb.GetItemOutput, error)
	BatchGetItem(context.Context, *dynamodb.BatchGetItemInput, ...func(*dynamodb.Options)) (*dynamodb.BatchGetItemOutput, error)
	Query(context.Context, *dynamodb.QueryInput, ...func(*dynamodb.Options)) (*dynamodb.QueryOutput, error)
	PutItem(context.Context, *dynamodb.PutItemInput, ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error)
	DeleteItem(context.Context, *dynamodb.DeleteItemInput, ...func(*dynamodb.Options)) (*dynamodb.DeleteItemOutput, error)
	BatchWriteItem(context.Context, *dynamodb.BatchWriteItemInput, ...func(*dynamodb.Options)) (*dynamodb.BatchWriteItemOutput, error)
}

// Dynamo is a Table on DynamoDB.
type Dynamo struct {
	items  itemAPI
	schema schemaAPI
	name   string
	region string
}

// NewDynamo returns the named table. It makes no call.
func NewDynamo(cfg aws.Config, name string) *Dynamo {
	client := dynamodb.NewFromConfig(cfg)
	return &Dynamo{items: client, schema: client, name: name, region: cfg.Region}
}

// Get implements Table.
func (d *Dynamo) Get(ctx context.Context, keys ...Key) (map[Key]Item, error) {
	if err := checkAll(nil, keys); err != nil {
		return nil, err
	}
	// DynamoDB refuses a batch that names a key twice.
	unique := make(map[Key]attributes, len(keys))
	for _, key := range keys {
		unique[key] = encodeKey(key)
	}
	if len(unique) == 1 {
		return d.getOne(ctx, keys[0])
	}
	var mu sync.Mutex
	found := make(map[Key]Item, len(unique))
	err := inBatches(ctx, "dynamodb:BatchGetItem", unique, GetBatchSize, func(ctx context.Context, batch []attributes) ([]attributes, error) {
		out, err := d.items.BatchGetItem(ctx, &dynamodb.BatchGetItemInput{
			RequestItems: map[string]types.KeysAndAttributes{d.name: {Keys: batch, ConsistentRead: new(true)}},
		})
		if err != nil {
			return nil, d.explain(err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, attrs := range only(out.Responses) {
			item := decode(attrs)
			found[item.Key] = item
		}
		return only(out.UnprocessedKeys).Keys, nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (d *Dynamo) getOne(ctx context.Context, key Key) (map[Key]Item, error) {
	out, err := d.items.GetItem(ctx, &dynamodb.GetItemInput{TableName: &d.name, Key: encodeKey(key), ConsistentRead: new(true)})
	if err != nil {
		return nil, d.explain(err)
	}
	if len(out.Item) == 0 {
		return map[Key]Item{}, nil
	}
	return map[Key]Item{key: decode(out.Item)}, nil
}

// Query implements Table.
func (d *Dynamo) Query(ctx context.Context, partition string, page Page) ([]Item, error) {
	in := &dynamodb.QueryInput{
		TableName:                 &d.name,
		ConsistentRead:            new(!page.Cheap),
		KeyConditionExpression:    new(wiring.PartitionKey + " = :partition"),
		ExpressionAttributeValues: attributes{":partition": text(partition)},
	}
	if page.After != "" {
		*in.KeyConditionExpression += " AND " + wiring.SortKey + " > :after"
		in.ExpressionAttributeValues[":after"] = text(page.After)
	}
	var items []Item
	for {
		if page.Limit > 0 {
			in.Limit = new(int32(min(page.Limit-len(items), math.MaxInt32)))
		}
		out, err := d.items.Query(ctx, in)
		if err != nil {
			return nil, d.explain(err)
		}
		for _, attrs := range out.Items {
			items = append(items, decode(attrs))
		}
		if len(out.LastEvaluatedKey) == 0 || page.Limit > 0 && len(items) >= page.Limit {
			return items, nil
		}
		in.ExclusiveStartKey = out.LastEvaluatedKey
	}
}

// Put implements Table.
func (d *Dynamo) Put(ctx context.Context, item Item, cond Condition) error {
	if err := item.check(); err != nil {
		return err
	}
	in := &dynamodb.PutItemInput{TableName: &d.name, Item: encode(item)}
	if cond.Guarded {
		in.ConditionExpression, in.ExpressionAttributeValues = guard{Condition: cond, orVersion: item.Version}.expression()
	}
	_, err := d.items.PutItem(ctx, in)
	return d.explain(err)
}

// Delete implements Table.
func (d *Dynamo) Delete(ctx context.Context, key Key, cond Condition) error {
	if err := key.check(); err != nil {
		return err
	}
	in := &dynamodb.DeleteItemInput{TableName: &d.name, Key: encodeKey(key)}
	if cond.Guarded {
		in.ConditionExpression, in.ExpressionAttributeValues = guard{Condition: cond, orMissing: true}.expression()
	}
	_, err := d.items.DeleteItem(ctx, in)
	return d.explain(err)
}

// Write implements Table. Of several changes to one key, a delete wins, or else the last put.
func (d *Dynamo) Write(ctx context.Context, puts []Item, deletes []Key) error {
	if err := checkAll(puts, deletes); err != nil {
		return err
	}
	changes := make(map[Key]types.WriteRequest, len(puts)+len(deletes))
	for _, item := range puts {
		changes[item.Key] = types.WriteRequest{PutRequest: &types.PutRequest{Item: encode(item)}}
	}
	for _, key := range deletes {
		changes[key] = types.WriteRequest{DeleteRequest: &types.DeleteRequest{Key: encodeKey(key)}}
	}
	return inBatches(ctx, "dynamodb:BatchWriteItem", changes, WriteBatchSize, func(ctx context.Context, batch []types.WriteRequest) ([]types.WriteRequest, error) {
		out, err := d.items.BatchWriteItem(ctx, &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{d.name: batch}})
		if err != nil {
			return nil, d.explain(err)
		}
		return only(out.UnprocessedItems), nil
	})
}

// inBatches makes call, which returns what DynamoDB left unprocessed, until all the work is done.
func inBatches[T any](ctx context.Context, action string, work map[Key]T, size int, call func(context.Context, []T) ([]T, error)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBatches)
	for batch := range slices.Chunk(slices.Collect(maps.Values(work)), size) {
		group.Go(func() error {
			left, err := backoff.Drain(ctx, batch, func(rest []T) ([]T, error) { return call(ctx, rest) })
			if len(left) > 0 {
				return fmt.Errorf("%s kept leaving items unprocessed; if this lasts, check the table for throttling", action)
			}
			return err
		})
	}
	return group.Wait()
}

// only picks the one table's part of a reply, whether the reply names it by name or by ARN.
func only[T any](byTable map[string]T) (part T) {
	for _, part = range byTable {
		break
	}
	return part
}

// guard is a Condition with the further cases in which a write may go ahead.
type guard struct {
	Condition
	orMissing bool
	orVersion string
}

func (g guard) expression() (*string, attributes) {
	var cases []string
	values := attributes{}
	allow := func(attribute, operator, placeholder string, value types.AttributeValue) {
		cases = append(cases, attribute+" "+operator+" "+placeholder)
		values[placeholder] = value
	}
	if g.orMissing || g.Version == "" {
		cases = append(cases, "attribute_not_exists("+wiring.PartitionKey+")")
	}
	if g.Version != "" {
		allow(versionAttribute, "=", ":read", text(g.Version))
	}
	if g.orVersion != "" {
		allow(versionAttribute, "=", ":own", text(g.orVersion))
	}
	if !g.OrExpiredBy.IsZero() {
		allow(wiring.ExpiryAttribute, "<", ":now", number(ceilSeconds(g.OrExpiredBy)))
	}
	if len(values) == 0 {
		values = nil // DynamoDB refuses an empty map.
	}
	return new(strings.Join(cases, " OR ")), values
}

func (d *Dynamo) explain(err error) error {
	switch awserr.Code(err) {
	case "ConditionalCheckFailedException":
		return ErrConflict
	case "ResourceNotFoundException":
		return fmt.Errorf("%w: %q is not in %s; deploy the stack or run `targetsync init`, or name another table with --table", ErrNoTable, d.name, d.region)
	}
	return awserr.Explain(err)
}
