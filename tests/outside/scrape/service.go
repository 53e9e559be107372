// A service that allocates, waits and computes only when /work is asked for. It prints its address.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

var kept [][]byte

//go:noinline
func allocate(blocks int) {
	for range blocks {
		kept = append(kept, make([]byte, 1<<16))
	}
}

//go:noinline
func park(started *sync.WaitGroup) {
	started.Done()
	select {}
}

//go:noinline
func contend(lock *sync.Mutex, done *sync.WaitGroup) {
	lock.Lock()
	time.Sleep(10 * time.Millisecond)
	lock.Unlock()
	done.Done()
}

//go:noinline
func spin() {
	for start := time.Now(); time.Since(start) < 700*time.Millisecond; {
	}
}

func work(_ http.ResponseWriter, request *http.Request) {
	amount, _ := strconv.Atoi(request.FormValue("amount"))
	allocate(amount)
	var lock sync.Mutex
	var group sync.WaitGroup
	group.Add(2 * amount)
	for range amount {
		go park(&group)
		go contend(&lock, &group)
	}
	group.Wait()
	spin()
	// An allocation reaches the heap profile after two collections.
	runtime.GC()
	runtime.GC()
}

type copyingWriter struct {
	http.ResponseWriter
	copy io.Writer
}

func (writer copyingWriter) Write(bytes []byte) (int, error) {
	return io.MultiWriter(writer.ResponseWriter, writer.copy).Write(bytes)
}

// Only one CPU profile can run at a time, so the test compares with copies of those that were scraped.
func copyCPUProfile(writer http.ResponseWriter, request *http.Request) {
	file, err := os.CreateTemp(".", "cpu-*")
	if err != nil {
		log.Fatal(err)
	}
	pprof.Profile(copyingWriter{writer, file}, request)
	file.Close()
	if err := os.Rename(file.Name(), file.Name()+".pprof"); err != nil {
		log.Fatal(err)
	}
}

func main() {
	runtime.MemProfileRate = 4096
	runtime.SetBlockProfileRate(1)
	runtime.SetMutexProfileFraction(1)
	routes := http.NewServeMux()
	routes.HandleFunc("/work", work)
	routes.HandleFunc("/debug/pprof/", pprof.Index)
	routes.HandleFunc("/debug/pprof/profile", copyCPUProfile)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr())
	log.Fatal(http.Serve(listener, routes))
}
