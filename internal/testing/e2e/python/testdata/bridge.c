/* An extension module that calls Python from C, and parks threads in C. */
#include <Python.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static volatile long sink;
static __thread int arrivals;

static PyObject *c_call(PyObject *self, PyObject *function) {
	PyObject *result = PyObject_CallNoArgs(function);
	sink++;
	return result;
}

static void arrive(int signal) {
	sink += write(arrivals, ".", 1);
	for (;;)
		pause();
}

static PyObject *c_park(PyObject *self, PyObject *descriptor) {
	arrivals = PyLong_AsLong(descriptor);
	PyEval_SaveThread();
	arrive(0);
	return NULL;
}

/* Parks in a signal handler that has a stack of its own, as faulthandler's has. */
static PyObject *c_park_in_handler(PyObject *self, PyObject *descriptor) {
	stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
	struct sigaction action = {.sa_handler = arrive, .sa_flags = SA_ONSTACK};
	arrivals = PyLong_AsLong(descriptor);
	PyEval_SaveThread();
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	return NULL;
}

static PyMethodDef methods[] = {
	{"call", c_call, METH_O},
	{"park", c_park, METH_O},
	{"park_in_handler", c_park_in_handler, METH_O},
	{0},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "bridge", 0, -1, methods};

PyMODINIT_FUNC PyInit_bridge(void) { return PyModule_Create(&module); }
