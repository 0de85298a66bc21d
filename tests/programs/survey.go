// Reports what Go's own system calls show of the machine. Each argument is a step:
// a name from `steps`, with operands after colons. Everything after "--" is a command to run.
package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sort"
	"strings"
	"sync"
	"syscall"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func addresses(name string) any {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return "none"
	}
	return must(link.Addrs())[0]
}

// The directory is read twice, to show that it can be rewound.
func list(path string) any {
	directory := must(os.Open(path))
	defer directory.Close()
	must(directory.Readdirnames(0))
	must(directory.Seek(0, 0))
	var names []string
	for _, entry := range must(directory.ReadDir(0)) {
		if entry.Type()&os.ModeCharDevice != 0 {
			names = append(names, entry.Name()+"%")
		} else {
			names = append(names, entry.Name())
		}
	}
	sort.Strings(names)
	return strings.Join(names, " ")
}

func read(path string) any {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return strings.TrimSpace(string(text))
}

func readRelative(path string) any {
	directory := must(os.Open("/sys/class"))
	defer directory.Close()
	inner := must(syscall.Openat(int(directory.Fd()), filepath.Dir(path), syscall.O_RDONLY, 0))
	defer syscall.Close(inner)
	file := os.NewFile(uintptr(must(syscall.Openat(inner, filepath.Base(path), 0, 0))), path)
	defer file.Close()
	return strings.TrimSpace(must(bufio.NewReader(file).ReadString('\n')))
}

// Many threads ask at once, more often than there are numbers for served descriptors.
func crowd(path string) any {
	var group sync.WaitGroup
	var answers sync.Map
	for i := 0; i < 16; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for j := 0; j < 10; j++ {
				answers.Store(fmt.Sprint(list(path), " ", addresses("vfab0")), true)
			}
		}()
	}
	group.Wait()
	var distinct []any
	answers.Range(func(answer, _ any) bool { distinct = append(distinct, answer); return true })
	return distinct
}

var steps = map[string]func(string) any{
	"address":  addresses,
	"crowd":    crowd,
	"list":     list,
	"read":     read,
	"relative": readRelative,
	"mode":     func(path string) any { return must(os.Stat(path)).Mode() },
	"resolve":  func(path string) any { return must(filepath.EvalSymlinks(path)) },
	"write":    func(path string) any { return os.WriteFile(path, []byte("1"), 0o644) },
	"drop":     func(string) any { return syscall.Setuid(65534) },
	"wait":     func(string) any { os.Stdin.Read(make([]byte, 1)); return "waited" },
}

func main() {
	for i, word := range os.Args[1:] {
		if word == "--" {
			command := exec.Command(os.Args[i+2], os.Args[i+3:]...)
			command.Stdout, command.Stderr = os.Stdout, os.Stderr
			must(0, command.Run())
			return
		}
		name, operand, _ := strings.Cut(word, ":")
		fmt.Println(steps[name](operand))
	}
}
