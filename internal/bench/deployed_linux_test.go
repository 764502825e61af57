//go:build integration

package bench

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/targetsync/targetsync/internal/rig"
	"github.com/targetsync/targetsync/internal/sandbox"
	"github.com/targetsync/targetsync/internal/table"
	"github.com/targetsync/targetsync/internal/testenv"
	"github.com/targetsync/targetsync/internal/wiring"
)

// memoryReach is in MB of 2^20 bytes, as Lambda counts them.
const memoryReach = 100

// deployed is a stack for built functions, whose table and queues are moto's.
type deployed struct {
	*stack
	dynamo *table.Dynamo
	env    []string
}

func deploy(tb testing.TB, moto *testenv.Moto) *deployed {
	moto.Reset(tb)
	d := &deployed{stack: newStack(tb, rig.Options{RealTime: true, Loopback: true}), dynamo: table.NewDynamo(moto.Config(), wiring.DefaultName)}
	testenv.Check(tb, d.Forward(moto.URL, "dynamodb", "sqs"))
	_, err := d.dynamo.Create(tb.Context())
	testenv.Check(tb, err)
	d.env = []string{
		"AWS_ENDPOINT_URL=" + *d.AWS.BaseEndpoint, "AWS_LAMBDA_FUNCTION_MEMORY_SIZE=128",
		"AWS_ACCESS_KEY_ID=" + sandbox.AccessKey, "AWS_SECRET_ACCESS_KEY=" + sandbox.SecretKey,
		wiring.EnvTable + "=" + wiring.DefaultName, wiring.EnvOwnRoles + "=" + rig.OwnRole,
	}
	for _, variable := range []string{wiring.EnvEventQueue, wiring.EnvSweepQueue} {
		created, err := sqs.NewFromConfig(moto.Config()).CreateQueue(tb.Context(), &sqs.CreateQueueInput{QueueName: &variable})
		testenv.Check(tb, err)
		d.env = append(d.env, variable+"="+*created.QueueUrl)
	}
	return d
}

// publish copies the bindings that were applied in memory, with their states, to moto. That is far
// quicker than applying them there.
func (d *deployed) publish(otherPartitions ...string) {
	for _, partition := range append(otherPartitions, wiring.BindingPartition, "STATE") {
		items, err := d.Items.Query(d.tb.Context(), partition, table.Page{})
		testenv.Check(d.tb, err)
		testenv.Check(d.tb, d.dynamo.Write(d.tb.Context(), items, nil))
	}
}

// store writes a binding's item, and runs no pass.
func (d *deployed) store(f *fleet) {
	item := table.Item{Key: table.Key{Partition: wiring.BindingPartition, Sort: f.name}, Format: 1, Spec: spec(f.name, f.spec.sources, f.spec.destinations)}
	testenv.Check(d.tb, d.dynamo.Put(d.tb.Context(), item, table.Condition{}))
}

func (d *deployed) dynamoCalls(operations ...string) (count float64) {
	for _, operation := range operations {
		count += float64(len(d.Calls(sandbox.Match{Service: "dynamodb", Operation: operation})))
	}
	return count
}

type function struct {
	*testenv.Function
	tb     testenv.TB
	binary string
}

// start starts the emulator. The function itself starts with its first invocation.
func (d *deployed) start(tb testenv.TB, pkg string, timeoutSeconds int) function {
	binary := testenv.Build(tb, pkg)
	env := append([]string{"AWS_LAMBDA_FUNCTION_TIMEOUT=" + strconv.Itoa(timeoutSeconds)}, d.env...)
	return function{testenv.StartFunction(tb, binary, env...), tb, binary}
}

func (f function) invoke(event any) []byte {
	f.tb.Helper()
	payload, err := json.Marshal(event)
	testenv.Check(f.tb, err)
	reply, err := f.Invoke(f.tb.Context(), payload)
	testenv.Check(f.tb, err)
	return reply
}

// proc returns the function's own folder in /proc, as the emulator does not say what it uses.
func (f function) proc() string {
	f.tb.Helper()
	binary, err := os.Stat(f.binary)
	testenv.Check(f.tb, err)
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	for _, process := range processes {
		if running, err := os.Stat(process + "/exe"); err == nil && os.SameFile(running, binary) {
			return process
		}
	}
	f.tb.Fatalf("%s is not running", f.binary)
	return ""
}

func (f function) numberIn(file, pattern string) float64 {
	f.tb.Helper()
	text, err := os.ReadFile(file)
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		f.tb.Fatalf("%s has no %s (%v)", file, pattern, err)
	}
	number, err := strconv.ParseFloat(string(match[1]), 64)
	testenv.Check(f.tb, err)
	return number
}

// peak is the most memory that the function has had resident, in MB.
func (f function) peak() float64 { return f.numberIn(f.proc()+"/status", `VmHWM:\s+(\d+) kB`) / 1024 }

// cpu is the processor time that the function has used, in milliseconds.
func (f function) cpu() (total float64) {
	threads, _ := filepath.Glob(f.proc() + "/task/*/schedstat") // the pattern is valid
	for _, thread := range threads {
		total += f.numberIn(thread, `^(\d+)`) / 1e6
	}
	return total
}
