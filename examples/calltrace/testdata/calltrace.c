/* The recorder for calltrace. Link it into a C or C++ program that is built
 * with -finstrument-functions, and each entry and exit is written to a file.
 *
 *   CALLTRACE_FILE    the trace; "%p" stands for the process ID (calltrace.out)
 *   CALLTRACE_BUDGET  its largest size in bytes, or with K, M or G (256M)
 *
 * Threads write straight into a shared mapping of the file, so a crash loses
 * nothing. ../trace.go reads the structures below. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define STORE(x, v) __atomic_store_n(&(x), (v), __ATOMIC_RELEASE)

enum { RUNNING, OVER_BUDGET, WRITE_FAILED };
enum { MODULE_BLOCK = 1, EVENT_BLOCK };
enum { MAIN_PROGRAM = 1, INSTRUMENTED = 2 };
enum { FIRST_EVENTS = 64, MOST_EVENTS = 8192, MOST_MODULES = 4096 };

struct header {
	char magic[8];
	uint32_t pid, hook_ns; /* what one hook costs */
	uint32_t stopped, exited;
	uint64_t budget, used, dropped;
};

struct block {
	uint32_t kind, size; /* size counts this head too */
};

struct module { /* the path follows */
	struct block block;
	uint64_t start, end, bias;
	uint64_t code_hash; /* stands in for a missing build ID */
	uint32_t flags, id_size;
	uint8_t id[64];
};

struct events { /* one thread's events follow, then zeros */
	struct block block;
	uint32_t thread, tid; /* the kernel reuses a tid; thread is unique */
	char name[16];
	uint64_t pause_ns; /* spent making this block, which is not the program's time */
};

struct event {
	uint64_t stamp; /* nanoseconds << 1 | is_exit; written last */
	uint64_t function, site;
	uint64_t pc, sp; /* where the hook was called: these show inlining and longjmp */
};

static struct header *trace;
static int fd, forked;
static ino_t inode;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct module *modules[MOST_MODULES];
static uint32_t module_count, thread_count;

static __thread struct {
	struct event *next, *end;
	uint64_t code_start, code_end, top_sp;
	uint32_t thread, block_events;
	volatile sig_atomic_t busy;
} self;

UNTRACED static uint64_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ull + t.tv_nsec;
}

/* reserve adds a block to the file. The caller holds the lock. Allocating the
 * disk space now keeps a full disk from becoming SIGBUS later. */
UNTRACED static void *reserve(uint32_t kind, uint32_t size)
{
	struct stat st;
	if (size > trace->budget - trace->used) {
		STORE(trace->stopped, OVER_BUDGET);
		return NULL;
	}
	/* The program may have closed our descriptor and reused its number. */
	if (fstat(fd, &st) || st.st_ino != inode || posix_fallocate(fd, trace->used, size)) {
		STORE(trace->stopped, WRITE_FAILED);
		return NULL;
	}
	struct block *b = (struct block *)((char *)trace + trace->used);
	memset(b, 0, size); /* takes the page faults in one go */
	b->kind = kind;
	b->size = size;
	STORE(trace->used, trace->used + size);
	return b;
}

UNTRACED static int new_event_block(void)
{
	uint64_t begin = now();
	pthread_mutex_lock(&lock);
	if (!self.thread) {
		self.thread = ++thread_count;
		self.block_events = FIRST_EVENTS;
	} else if (self.block_events < MOST_EVENTS) {
		self.block_events *= 2;
	}
	uint64_t left = trace->budget - trace->used, n = self.block_events;
	while (n > 1 && sizeof(struct events) + n * sizeof(struct event) > left)
		n /= 2;
	struct events *b = (struct events *)reserve(EVENT_BLOCK, sizeof *b + n * sizeof(struct event));
	if (b) {
		b->thread = self.thread;
		b->tid = syscall(SYS_gettid);
		prctl(PR_GET_NAME, b->name);
		self.next = (struct event *)(b + 1);
		self.end = self.next + n;
		b->pause_ns = now() - begin;
	}
	pthread_mutex_unlock(&lock);
	return b != NULL;
}

UNTRACED static struct module *module_at(uint64_t pc)
{
	for (uint32_t i = LOAD(module_count); i-- > 0;)
		if (modules[i]->start <= pc && pc < modules[i]->end)
			return modules[i];
	return NULL;
}

UNTRACED static void copy_build_id(struct module *m, const ElfW(Phdr) *notes)
{
	const char *at = (const char *)(m->bias + notes->p_vaddr), *end = at + notes->p_memsz;
	size_t pad = notes->p_align == 8 ? 7 : 3;
	while (at + sizeof(ElfW(Nhdr)) <= end) {
		const ElfW(Nhdr) *n = (const ElfW(Nhdr) *)at;
		const char *desc = at + ((sizeof *n + n->n_namesz + pad) & ~pad);
		if (n->n_type == NT_GNU_BUILD_ID && n->n_namesz == 4 && !memcmp(n + 1, "GNU", 4) &&
		    n->n_descsz <= sizeof m->id)
			memcpy(m->id, desc, m->id_size = n->n_descsz);
		at = desc + ((n->n_descsz + pad) & ~pad);
	}
}

UNTRACED static int add_module(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size, (void)unused;
	const ElfW(Phdr) *p, *first = info->dlpi_phdr, *last = first + info->dlpi_phnum;
	uint64_t start = UINT64_MAX, end = 0;
	for (p = first; p < last; p++)
		if (p->p_type == PT_LOAD && p->p_flags & PF_X) {
			start = end ? start : info->dlpi_addr + p->p_vaddr;
			end = info->dlpi_addr + p->p_vaddr + p->p_memsz;
		}
	if (!end || module_at(start) || module_count == MOST_MODULES)
		return 0;

	static char path[4096];
	int is_main = module_count == 0;
	if (!realpath(is_main ? "/proc/self/exe" : info->dlpi_name, path))
		snprintf(path, sizeof path, "%s", info->dlpi_name);
	struct module *m = (struct module *)reserve(MODULE_BLOCK, (sizeof *m + strlen(path) + 8) & ~7u);
	if (!m)
		return 1;
	m->start = start, m->end = end, m->bias = info->dlpi_addr;
	m->flags = is_main ? MAIN_PROGRAM : 0;
	memcpy(m + 1, path, strlen(path));
	for (p = first; p < last; p++)
		if (p->p_type == PT_NOTE)
			copy_build_id(m, p);
	m->code_hash = 0xcbf29ce484222325; /* FNV-1a */
	for (p = first; p < last && !m->id_size; p++)
		if (p->p_type == PT_LOAD && p->p_flags & PF_X)
			for (uint64_t i = 0; i < p->p_filesz; i++)
				m->code_hash = (m->code_hash ^ *(uint8_t *)(m->bias + p->p_vaddr + i)) * 0x100000001b3;
	modules[module_count] = m;
	STORE(module_count, module_count + 1);
	return 0;
}

/* enter_module makes sure that the trace describes the code at pc, which may
 * have come from dlopen. */
UNTRACED static void enter_module(uint64_t pc)
{
	struct module *m = module_at(pc);
	if (!m) {
		pthread_mutex_lock(&lock);
		dl_iterate_phdr(add_module, NULL);
		pthread_mutex_unlock(&lock);
		m = module_at(pc);
	}
	if (m) {
		if (!(LOAD(m->flags) & INSTRUMENTED))
			__atomic_or_fetch(&m->flags, INSTRUMENTED, __ATOMIC_RELAXED);
		self.code_start = m->start, self.code_end = m->end;
	}
}

/* stack_position returns sp, or 0 on an alternate signal stack above the
 * thread's own, which would look like a longjmp out of every open call. */
UNTRACED static uint64_t stack_position(uint64_t sp)
{
	stack_t alternate;
	if (sp <= self.top_sp)
		return sp;
	if (!sigaltstack(NULL, &alternate) && alternate.ss_flags & SS_ONSTACK)
		return 0;
	return self.top_sp = sp;
}

UNTRACED static void start(void);

UNTRACED __attribute__((noinline)) static void record(int is_exit, void *function, void *site, void *pc, void *sp)
{
	if (forked)
		return;
	if (self.busy) { /* in a signal handler that interrupted a hook, or in a traced malloc */
		if (LOAD(trace))
			__atomic_add_fetch(&trace->dropped, 1, __ATOMIC_RELAXED);
		return;
	}
	self.busy = 1;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	int saved_errno = errno;
	if (!self.next)
		pthread_once(&once, start);
	if (trace && !LOAD(trace->stopped)) {
		if ((uint64_t)pc < self.code_start || (uint64_t)pc >= self.code_end)
			enter_module((uint64_t)pc);
		if (self.next != self.end || new_event_block()) {
			struct event *e = self.next++;
			e->function = (uint64_t)function, e->site = (uint64_t)site;
			e->pc = (uint64_t)pc, e->sp = stack_position((uint64_t)sp);
			STORE(e->stamp, now() << 1 | is_exit);
		}
	}
	errno = saved_errno;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	self.busy = 0;
}

/* measure_hook times batches of events that go nowhere, and takes the least
 * disturbed. */
UNTRACED static uint32_t measure_hook(void)
{
	enum { BATCHES = 16, BATCH = 256 };
	static struct event scratch[BATCH];
	uint64_t best = UINT64_MAX;
	self.code_end = UINT64_MAX, self.busy = 0;
	for (int batch = 0; batch < BATCHES; batch++) {
		self.next = scratch, self.end = scratch + BATCH;
		uint64_t begin = now();
		for (int i = 0; i < BATCH; i++)
			record(i & 1, NULL, NULL, NULL, NULL);
		uint64_t cost = (now() - begin) / BATCH;
		best = cost < best ? cost : best;
	}
	self.busy = 1, self.code_end = 0, self.next = self.end = NULL;
	return best;
}

/* budget returns 0 for a setting that is not a size. */
UNTRACED static uint64_t budget(void)
{
	const char *text = getenv("CALLTRACE_BUDGET"), *units = "KMGkmg", *unit;
	char *rest;
	uint64_t n = strtoull(text && *text ? text : "256M", &rest, 10);
	if (n >> 40)
		return 0;
	if (*rest && (unit = strchr(units, *rest)) && !(n >> 30))
		n <<= 10 * ((unit - units) % 3 + 1), rest++;
	return *rest || n < 4096 ? 0 : n;
}

UNTRACED static void in_child(void) { forked = 1; }

UNTRACED static void start(void)
{
	static char path[4096];
	const char *name = getenv("CALLTRACE_FILE"), *mark;
	name = name && *name ? name : "calltrace.out";
	if ((mark = strstr(name, "%p")))
		snprintf(path, sizeof path, "%.*s%d%s", (int)(mark - name), name, (int)getpid(), mark + 2);
	else
		snprintf(path, sizeof path, "%s", name);
	uint64_t size = budget();
	if (!size) {
		fputs("calltrace: not recording: CALLTRACE_BUDGET must be a size of at least 4K, such as 64M\n", stderr);
		return;
	}

	/* A new file, because another process may still have the old one mapped. */
	struct stat st;
	struct header *h;
	if (!lstat(path, &st) && S_ISREG(st.st_mode))
		unlink(path);
	if ((fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0 || fstat(fd, &st) ||
	    (errno = posix_fallocate(fd, 0, sizeof *h)) ||
	    (h = (struct header *)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
		fprintf(stderr, "calltrace: not recording: %s: %s\n", path, strerror(errno));
		return;
	}
	inode = st.st_ino;
	memcpy(h->magic, "CALLTRC1", sizeof h->magic);
	h->pid = getpid(), h->budget = size, h->used = sizeof *h;
	pthread_atfork(NULL, NULL, in_child);
	STORE(trace, h);

	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	h->hook_ns = measure_hook();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

UNTRACED __attribute__((destructor)) static void finish(void)
{
	if (LOAD(trace) && !forked)
		STORE(trace->exited, 1);
}

#ifdef __cplusplus
extern "C" {
#endif

#define HOOK UNTRACED __attribute__((noinline, used, visibility("default")))

/* The hook's CFA is its caller's stack pointer. */
HOOK void __cyg_profile_func_enter(void *function, void *site)
{
	record(0, function, site, __builtin_return_address(0), __builtin_dwarf_cfa());
}

HOOK void __cyg_profile_func_exit(void *function, void *site)
{
	record(1, function, site, __builtin_return_address(0), __builtin_dwarf_cfa());
}

#ifdef __cplusplus
}
#endif
