// Times franz-go's cooperative-sticky. Compiled in contenders.py describes the input and output.
package main

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var in = bufio.NewReader(os.Stdin)
var cpuDeadline atomic.Int64

type group struct {
	perTopic   int
	topics     []string
	counts     map[string]int32
	subscribed [][]string
	racks      map[string][]string // nil without racks
}

func main() {
	go func() {
		for range time.Tick(50 * time.Millisecond) {
			if deadline := cpuDeadline.Load(); deadline != 0 && int64(cpuTime()) > deadline {
				os.Exit(3)
			}
		}
	}()
	for limits := numbers(); len(limits) > 0; limits = numbers() {
		header := numbers()
		g := readGroup(header[0], header[1], header[2], header[3] == 1)
		limit, repeat := time.Duration(limits[0]), time.Duration(limits[1])
		g.run(numbers(), limit*time.Millisecond, repeat*time.Millisecond, limits[2], limits[3] == 1)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func numbers() (all []int) {
	line, _ := in.ReadString('\n')
	for _, field := range strings.Fields(line) {
		all = append(all, must(strconv.Atoi(field)))
	}
	return all
}

func readGroup(members, topics, perTopic int, racks bool) *group {
	g := &group{perTopic: perTopic, counts: map[string]int32{}, subscribed: make([][]string, members)}
	for i := range topics {
		g.topics = append(g.topics, fmt.Sprintf("topic-%05d", i))
		g.counts[g.topics[i]] = int32(perTopic)
	}
	for i := range members {
		for _, topic := range numbers() {
			g.subscribed[i] = append(g.subscribed[i], g.topics[topic])
		}
	}
	if brokers := numbers(); racks {
		g.racks = map[string][]string{}
		for i, broker := range brokers {
			topic := g.topics[i/perTopic]
			g.racks[topic] = append(g.racks[topic], fmt.Sprint("rack-", broker))
		}
	}
	return g
}

func (g *group) run(owners []int, limit, repeat time.Duration, mostRounds int, withCodec bool) {
	members := g.members(owners)
	balancer := g.balancer(members)
	var plan kgo.IntoSyncAssignment
	var before, after runtime.MemStats
	best := time.Duration(math.MaxInt64)
	runtime.GC()
	cpuDeadline.Store(int64(cpuTime() + limit))
	for deadline := time.Now().Add(repeat); plan == nil || time.Now().Before(deadline); {
		runtime.ReadMemStats(&before)
		cpuBefore, started := cpuTime(), time.Now()
		if withCodec {
			plan = must(g.balancer(members).BalanceOrError(g.counts))
			runtime.KeepAlive(plan.IntoSyncAssignment())
		} else {
			plan = must(balancer.BalanceOrError(g.counts))
		}
		// The clock leaves out a collector on another core, and CPU time leaves out other programs.
		best = min(best, time.Since(started), cpuTime()-cpuBefore)
		runtime.ReadMemStats(&after)
		cpuDeadline.Store(0)
	}
	owners = g.owners(plan)
	for round := 1; round < mostRounds && slices.Contains(owners, -1); round++ {
		owners = g.owners(must(g.balancer(g.members(owners)).BalanceOrError(g.counts)))
	}
	fmt.Println(best.Nanoseconds(), after.TotalAlloc-before.TotalAlloc)
	fmt.Println(strings.Trim(fmt.Sprint(owners), "[]"))
}

func (g *group) members(owners []int) []kmsg.JoinGroupResponseMember {
	sticky := kgo.CooperativeStickyBalancer()
	owned := make([]map[string][]int32, len(g.subscribed))
	for i := range owned {
		owned[i] = map[string][]int32{}
	}
	for i, owner := range owners {
		if topic := g.topics[i/g.perTopic]; owner >= 0 {
			owned[owner][topic] = append(owned[owner][topic], int32(i%g.perTopic))
		}
	}
	members := make([]kmsg.JoinGroupResponseMember, len(owned))
	for i := range members {
		generation := int32(1)
		if len(owned[i]) == 0 {
			generation = -1
		}
		members[i].MemberID = fmt.Sprintf("member-%05d", i)
		members[i].ProtocolMetadata = sticky.JoinGroupMetadata(g.subscribed[i], owned[i], generation)
	}
	return members
}

// balancer decodes the subscriptions.
func (g *group) balancer(members []kmsg.JoinGroupResponseMember) *kgo.ConsumerBalancer {
	decoded, _, err := kgo.CooperativeStickyBalancer().MemberBalancer(members)
	balancer := must(decoded, err).(*kgo.ConsumerBalancer)
	if g.racks != nil {
		for i := range members {
			_, metadata := balancer.MemberAt(i)
			metadata.Rack = kmsg.StringPtr(fmt.Sprint("rack-", i%3))
		}
		// Only a connected client sets these, under the option BalanceRacks.
		setPrivate(balancer, "partitionRacks", g.racks)
		setPrivate(balancer, "balanceRacks", true)
	}
	return balancer
}

func setPrivate(target any, name string, value any) {
	field := reflect.ValueOf(target).Elem().FieldByName(name)
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(value))
}

func (g *group) owners(plan kgo.IntoSyncAssignment) []int {
	owners := slices.Repeat([]int{-1}, len(g.topics)*g.perTopic)
	for member, share := range plan.(*kgo.BalancePlan).AsMemberIDMap() {
		owner := index(member)
		for topic, partitions := range share {
			for _, partition := range partitions {
				owners[index(topic)*g.perTopic+int(partition)] = owner
			}
		}
	}
	return owners
}

func index(name string) int {
	_, digits, _ := strings.Cut(name, "-")
	return must(strconv.Atoi(digits))
}
