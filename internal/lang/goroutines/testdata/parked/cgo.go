package main

/*
void waitInC(void);
void viaC(void);
void viaThread(void);
*/
import "C"

var calledBack = make(chan bool)

//export backInGo
func backInGo() {
	calledBack <- true
	receive(make(chan int))
}

//go:noinline
func callC() { C.waitInC() }

//go:noinline
func throughC() { C.viaC() }

func init() {
	inC = func() {
		go callC()
		go throughC()
		C.viaThread()
		<-calledBack
		<-calledBack
	}
}
