package watch_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/targetsync/targetsync/internal/sandbox"
	"github.com/targetsync/targetsync/internal/sandbox/dnsserver"
	"github.com/targetsync/targetsync/internal/sandbox/kube"
	"github.com/targetsync/targetsync/internal/testenv"
	"github.com/targetsync/targetsync/shared/internal/store"
)

const (
	names, services, podsEach = 1000, 200, 10

	awsVariable, dnsVariable = "WATCH_BENCH_AWS", "WATCH_BENCH_DNS"
)

var peakResident = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// BenchmarkWatch watches 1,000 names and 200 Services of 10 pods, changes them all, and waits until
// every binding is queued. The watcher has a process of its own, so the servers' memory is not counted.
func BenchmarkWatch(b *testing.B) {
	if os.Getenv(awsVariable) != "" {
		watchUntilAllAreQueued(b)
		return
	}
	for b.Loop() {
		world, cluster := startCluster(b)
		config, stop := world.Listen()
		b.Cleanup(stop)
		server := dnsserver.New()
		resolver, err := server.Listen()
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(server.Close)
		for i := range services {
			cluster.PutService(kube.Service{Name: fmt.Sprint("shop/s", i), Ports: []kube.Port{{Port: 80}}})
		}
		addBackends(server, cluster, 1, podsEach)

		var output bytes.Buffer
		child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkWatch$", "-test.benchtime=1x")
		child.Env = testenv.Env(b, awsVariable+"="+*config.BaseEndpoint, dnsVariable+"="+resolver)
		child.Stdout, child.Stderr = &output, &output
		if err := child.Start(); err != nil {
			b.Fatal(err)
		}
		exited := make(chan error, 1)
		go func() { exited <- child.Wait() }()
		// Each name is read by its first pass, and then twice by the watcher.
		until(b, "everything is watched", func() bool {
			return len(exited) > 0 || cluster.Watches() >= services && server.Queries() >= 3*2*names
		})
		b.ReportMetric(float64(cluster.Watches()), "watches")
		addBackends(server, cluster, podsEach+1, podsEach+1)
		err = <-exited
		peaks := peakResident.FindAllSubmatch(output.Bytes(), -1)
		if err != nil || len(peaks) != 2 {
			b.Fatalf("the watcher's process: %v\n%s", err, &output)
		}
		reportScale(b, world, megabytes(peaks[0][1]), megabytes(peaks[1][1]))
	}
}

// addBackends gives each Service the pods numbered first to last, and each name a new answer.
func addBackends(server *dnsserver.Server, cluster *kube.Cluster, first, last int) {
	for i := range names {
		server.SetAddresses(fmt.Sprintf("n%d.example.com", i), ttl, "10.0.255.1", fmt.Sprint("10.0.254.", last))
	}
	var added []kube.Pod
	for i := range services {
		for n := first; n <= last; n++ {
			added = append(added, kube.Pod{Name: fmt.Sprintf("shop/s%d-%d", i, n), Service: fmt.Sprint("s", i), IP: fmt.Sprintf("10.0.%d.%d", i, n)})
		}
	}
	cluster.AddPods(added...)
}

func watchUntilAllAreQueued(b *testing.B) {
	printPeak := func() {
		status, err := os.ReadFile("/proc/self/status")
		if err != nil {
			b.Fatal(err)
		}
		fmt.Printf("%s\n", peakResident.Find(status))
	}
	printPeak()
	f := newFixture(b)
	config := testenv.Config(os.Getenv(awsVariable))
	config.Credentials = credentials.NewStaticCredentialsProvider(sandbox.AccessKey, sandbox.SecretKey, "")
	f.useKubernetes(config)
	f.watcher.Env.Resolvers, f.watcher.Env.Dial = []string{os.Getenv(dnsVariable)}, nil
	for i := range names {
		f.bind(fmt.Sprint("n", i), fmt.Sprintf(`{"dns":{"name":"n%d.example.com"}}`, i))
	}
	for i := range services {
		f.bindService(fmt.Sprint("s", i))
	}
	states, err := f.store.States(b.Context())
	if err != nil || slices.ContainsFunc(states, func(s store.State) bool { return s.Watches[0].Digest == "" }) {
		b.Fatalf("some source could not be read (%v)", err)
	}
	f.loseMessages.Store(true) // passes belong to another function
	f.serve()
	until(b, "every binding is queued", func() bool { return f.queued() == names+services })
	printPeak()
}

func megabytes(kilobytes []byte) float64 {
	n, _ := strconv.ParseFloat(string(kilobytes), 64) // the pattern matched digits
	return n / 1024
}

func reportScale(b *testing.B, world *sandbox.World, idle, peak float64) {
	elbCalls := len(world.Calls(sandbox.Match{Service: sandbox.ELBv2})) + len(world.Calls(sandbox.Match{Service: sandbox.Classic}))
	clients := world.Count("DescribeCluster")
	b.ReportMetric(idle, "idle-MB")
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(float64(clients), "cluster-clients")
	b.ReportMetric(float64(elbCalls), "elb-calls")
	if peak >= 100 || clients != 1 || elbCalls != 0 {
		b.Errorf("%.0f MB, %d clients and %d ELB calls; want under 100 MB, 1 and 0", peak, clients, elbCalls)
	}
}
