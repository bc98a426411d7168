# shellcheck shell=bash
export GOPROXY=off GOFLAGS=-buildvcs=false
go mod init example.com/echo
cat >main.go <<'END'
package main

import ("fmt"; "io"; "net"; "os/exec")

func echo(text string) string {
	listener, _ := net.Listen("tcp", "localhost:0")
	go func() { peer, _ := listener.Accept(); io.Copy(peer, peer); peer.Close() }()
	peer, _ := net.Dial("tcp", listener.Addr().String())
	io.WriteString(peer, text)
	peer.(*net.TCPConn).CloseWrite()
	back, _ := io.ReadAll(peer)
	return string(back)
}

func main() { said, _ := exec.Command("echo", "hello").Output(); fmt.Print(echo(string(said))) }
END
cat >main_test.go <<'END'
package main

import "testing"

func TestEcho(t *testing.T) {
	for i := 0; i < 200; i++ { if echo("x") != "x" { t.Fatal(i) } }
}
END
go build
expect hello ./echo
go test -vet=off -cpuprofile profile >report
shows report '^ok'
test -s profile
