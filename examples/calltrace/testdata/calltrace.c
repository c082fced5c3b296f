/* The recorder for calltrace. Link it into a C or C++ program that is built
 * with -finstrument-functions, and each entry and exit is written to a file.
 *
 *   CALLTRACE_FILE      the trace; "%p" stands for the process ID (calltrace.out)
 *   CALLTRACE_BUDGET    its largest size in bytes, or with K, M or G (256M)
 *   CALLTRACE_MODE      "events", or "summary" to keep only totals (events)
 *   CALLTRACE_EXCLUDE   shell patterns for the symbols of functions to leave out
 *   CALLTRACE_COUNTERS  what to count besides time, such as page-faults
 *
 * Threads write straight into a shared mapping of the file, so a crash loses
 * nothing. ../trace.go, ../settings.go and ../summary.go read the structures below.
 * This is one file so that it can be dropped into any build. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define STORE(x, v) __atomic_store_n(&(x), (v), __ATOMIC_RELEASE)

enum { RUNNING, OVER_BUDGET, WRITE_FAILED };
enum { MODULE_BLOCK = 1, EVENT_BLOCK, SETTINGS_BLOCK, THREAD_BLOCK, SITE_BLOCK, FUNCTION_BLOCK };
enum { MAIN_PROGRAM = 1, INSTRUMENTED = 2 };
enum { FIRST_EVENTS = 64, MOST_EVENTS = 8192, MOST_MODULES = 4096 };
enum { MOST_COUNTERS = 4, MOST_PATTERNS = 64, EXCLUDED_SLOTS = 1 << 20, BUCKETS = 496 };
enum { MEASURES = 1 + MOST_COUNTERS }; /* nanoseconds, and then each counter */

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

struct event { /* the thread's total of each counter follows */
	uint64_t stamp; /* nanoseconds << 1 | is_exit; written last */
	uint64_t function, site;
	uint64_t pc, sp; /* where the hook was called: these show inlining and longjmp */
};

/* Only a trace that uses one of these has the block, and it has another magic, so
 * that a reader which knows nothing of them refuses it. */
struct settings { /* CALLTRACE_EXCLUDE follows */
	struct block block;
	uint32_t summary, counter_count;
	uint32_t lost_counters;     /* a bit for each that some thread could not read */
	uint32_t too_many_excluded; /* the rest were recorded */
	uint64_t matched_patterns;  /* a bit for each that matched a function */
	char counters[MOST_COUNTERS][24];
};

/* A summary has the next three blocks in place of events. */
struct thread_totals {
	struct block block;
	uint32_t thread, tid;
	char name[16];
	uint64_t events, calls, unmatched, unclosed, depth, max_depth;
	uint64_t clock[MEASURES]; /* what the program has used, without the recorder's pauses */
};

struct totals { /* of the calls from one site, or of all calls of a function */
	struct block block;
	uint64_t function, site, pc;
	uint64_t calls;
	uint32_t open, thread; /* how many calls are open, and whose they are */
	/* While any call is open, inclusive is short by that thread's clock. */
	uint64_t self[MEASURES], inclusive[MEASURES];
};

struct function_totals {
	struct totals totals;
	uint64_t opened_at;        /* the clock at the outermost open call */
	uint64_t shortest, longest;
	uint64_t buckets[BUCKETS]; /* as ../histogram.go numbers them */
};

/* The rest is not in the file. */
struct slot {
	struct totals *totals;
	struct function_totals *function;
};

struct call {
	struct slot slot;
	uint64_t sp, start;
};

/* A table belongs to one thread at a time, so that the hooks need no lock. It then
 * goes to the next, so that short threads do not each have totals of their own. */
struct table {
	struct table *next_free;
	struct slot *slots; /* open addressing, at most half full */
	size_t slot_count, used;
	struct call *stack;
	size_t stack_room;
};

static struct header *trace;
static struct settings *settings; /* NULL in a plain trace */
static uint32_t summary, counter_count, event_size = sizeof(struct event);
static pthread_key_t thread_end;
static struct table *free_tables;
static int fd, forked;
static ino_t inode;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct module *modules[MOST_MODULES];
static uint32_t module_count, thread_count;

static __thread struct {
	char *next, *end; /* the room for events */
	uint64_t code_start, code_end, top_sp;
	uint32_t thread, block_events;
	int started;
	volatile sig_atomic_t busy;

	int counter_fds[MOST_COUNTERS];
	uint64_t counter_ids[MOST_COUNTERS]; /* 0 until the counter is opened */
	uint64_t counts[MOST_COUNTERS];      /* without what the hooks used */
	uint64_t resumed_at[MOST_COUNTERS];

	struct thread_totals *totals;
	struct table *table;
	uint64_t last[MEASURES]; /* the readings at the last event */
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
	while (n > 1 && sizeof(struct events) + n * event_size > left)
		n /= 2;
	struct events *b = (struct events *)reserve(EVENT_BLOCK, sizeof *b + n * event_size);
	if (b) {
		b->thread = self.thread;
		b->tid = syscall(SYS_gettid);
		prctl(PR_GET_NAME, b->name);
		self.next = (char *)(b + 1);
		self.end = self.next + n * event_size;
		b->pause_ns = now() - begin;
	}
	pthread_mutex_unlock(&lock);
	return b != NULL;
}

/* allocate returns zeros, and stays clear of malloc, which may be instrumented. */
UNTRACED static void *allocate(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

/* The multiplier is 2^64 over the golden ratio, which mixes into the high bits. */
UNTRACED static size_t hash(uint64_t key) { return key * 0x9e3779b97f4a7c15 >> 32; }

/* Counters. */

static const struct counter {
	const char *name;
	uint32_t type, config;
} known_counters[] = {
	{"page-faults", 0, 0}, /* from getrusage, which needs no permission */
	{"task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
	{"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
	{"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
	{"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
	{"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
	{"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
	{"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
}, *counters[MOST_COUNTERS];

/* lose_counter gives a counter up for the whole trace, as part of a count would mislead. */
UNTRACED static uint64_t lose_counter(int i, const char *why)
{
	if (!(__atomic_fetch_or(&settings->lost_counters, 1u << i, __ATOMIC_RELAXED) & 1u << i))
		fprintf(stderr, "calltrace: not counting %s: %s\n", counters[i]->name, why);
	return 0;
}

UNTRACED static int open_counter(int i)
{
	struct perf_event_attr attr;
	memset(&attr, 0, sizeof attr);
	attr.size = sizeof attr;
	attr.type = counters[i]->type;
	attr.config = counters[i]->config;
	attr.exclude_kernel = attr.exclude_hv = 1; /* as perf_event_paranoid 2 demands */
	attr.pinned = 1;                           /* count all the time, or fail to read */
	int counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (counter < 0 && (errno == ENOENT || errno == EOPNOTSUPP))
		return lose_counter(i, "this machine has no such counter");
	if (counter < 0 && (errno == EACCES || errno == EPERM))
		return lose_counter(i, "perf_event_open is not permitted (see kernel.perf_event_paranoid)");
	if (counter < 0 || ioctl(counter, PERF_EVENT_IOC_ID, &self.counter_ids[i]))
		return lose_counter(i, strerror(errno));
	self.counter_fds[i] = counter;
	pthread_setspecific(thread_end, &self);
	return 1;
}

/* The program may have closed our descriptor and reused its number. A read would
 * then take the program's data. */
UNTRACED static int owns_counter(int i)
{
	uint64_t id = 0;
	return self.counter_ids[i] && !ioctl(self.counter_fds[i], PERF_EVENT_IOC_ID, &id) && id == self.counter_ids[i];
}

UNTRACED static uint64_t read_counter(int i)
{
	if (LOAD(settings->lost_counters) & 1u << i)
		return 0;
	if (counters[i] == known_counters) {
		struct rusage usage;
		if (getrusage(RUSAGE_THREAD, &usage))
			return lose_counter(i, strerror(errno));
		return usage.ru_minflt + usage.ru_majflt;
	}
	if (!self.counter_ids[i] && !open_counter(i))
		return 0;
	if (!owns_counter(i))
		return lose_counter(i, "the program closed its descriptor");
	uint64_t value;
	if (read(self.counter_fds[i], &value, sizeof value) != sizeof value)
		return lose_counter(i, "the processor has no counter free");
	return value;
}

/* What happens between pause_counters and resume_counters is not counted. That keeps
 * out the faults that writing the trace takes. */
UNTRACED static void pause_counters(void)
{
	for (uint32_t i = 0; i < counter_count; i++)
		self.counts[i] += read_counter(i) - self.resumed_at[i];
}

UNTRACED static void resume_counters(void)
{
	for (uint32_t i = counter_count; i-- > 0;)
		self.resumed_at[i] = read_counter(i);
}

/* Functions that are left out. */

static char *patterns[MOST_PATTERNS];
static uint32_t pattern_count, excluded_count;
static uint64_t *excluded; /* a set of addresses, by open addressing */

UNTRACED static uint64_t *excluded_slot(uint64_t function)
{
	for (size_t i = hash(function);; i++) {
		uint64_t *slot = &excluded[i % EXCLUDED_SLOTS], found = LOAD(*slot);
		if (!found || found == function)
			return slot;
	}
}

UNTRACED static int is_excluded(uint64_t function)
{
	return excluded && function && LOAD(*excluded_slot(function)) == function;
}

UNTRACED static void exclude_if_named(const char *name, uint64_t function)
{
	for (uint32_t i = 0; i < pattern_count; i++) {
		if (fnmatch(patterns[i], name, 0))
			continue;
		settings->matched_patterns |= 1ull << i;
		if (is_excluded(function))
			continue;
		if (excluded_count == EXCLUDED_SLOTS / 2) {
			settings->too_many_excluded = 1;
			return;
		}
		STORE(*excluded_slot(function), function);
		excluded_count++;
	}
}

UNTRACED static int file_holds(size_t file_size, uint64_t offset, uint64_t size)
{
	return offset <= file_size && size <= file_size - offset;
}

/* The loader never looks at sections, so a file that runs may have any rubbish in them. */
UNTRACED static void exclude_symbols(const char *file, size_t size, uint64_t bias)
{
	const ElfW(Ehdr) *elf = (const ElfW(Ehdr) *)file;
	if (size < sizeof *elf || !file_holds(size, elf->e_shoff, elf->e_shnum * sizeof(ElfW(Shdr))))
		return;
	const ElfW(Shdr) *sections = (const ElfW(Shdr) *)(file + elf->e_shoff);
	for (const ElfW(Shdr) *table = sections; table < sections + elf->e_shnum; table++) {
		int has_symbols = table->sh_type == SHT_SYMTAB || table->sh_type == SHT_DYNSYM;
		if (!has_symbols || table->sh_link >= elf->e_shnum || !file_holds(size, table->sh_offset, table->sh_size))
			continue;
		const ElfW(Shdr) *strings = &sections[table->sh_link];
		if (!strings->sh_size || !file_holds(size, strings->sh_offset, strings->sh_size))
			continue;
		const char *names = file + strings->sh_offset;
		if (names[strings->sh_size - 1])
			continue;
		/* An undefined symbol has a value where its stub is the function's address. */
		const ElfW(Sym) *symbols = (const ElfW(Sym) *)(file + table->sh_offset);
		for (const ElfW(Sym) *s = symbols; s < symbols + table->sh_size / sizeof *s; s++)
			if (ELF64_ST_TYPE(s->st_info) == STT_FUNC && s->st_value && s->st_name < strings->sh_size)
				exclude_if_named(names + s->st_name, bias + s->st_value);
	}
}

/* exclude_from adds the functions of a module that match. The caller holds the lock. */
UNTRACED static void exclude_from(const char *path, uint64_t bias)
{
	struct stat st;
	int file = open(path, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return; /* the vDSO has no file */
	void *bytes = fstat(file, &st) ? MAP_FAILED : mmap(NULL, st.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	close(file);
	if (bytes == MAP_FAILED)
		return;
	exclude_symbols((const char *)bytes, st.st_size, bias);
	munmap(bytes, st.st_size);
}

/* Modules. */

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
	if (excluded)
		exclude_from(path, m->bias);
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

UNTRACED static void write_event(int is_exit, struct event *e)
{
	if (self.next == self.end && !new_event_block())
		return;
	struct event *to = (struct event *)self.next;
	self.next += event_size;
	to->function = e->function, to->site = e->site;
	to->pc = e->pc, to->sp = e->sp;
	for (uint32_t i = 0; i < counter_count; i++)
		((uint64_t *)(to + 1))[i] = self.counts[i];
	STORE(to->stamp, now() << 1 | is_exit);
}

/* Summaries. These functions do what ../replay.go and ../stack.go do with events,
 * as far as that needs no symbols. */

/* add_block is reserve for a summary, in which the time that it takes is nobody's. */
UNTRACED static void *add_block(uint32_t kind, uint32_t size)
{
	uint64_t begin = now();
	pthread_mutex_lock(&lock);
	void *block = reserve(kind, size);
	pthread_mutex_unlock(&lock);
	self.last[0] += now() - begin;
	return block;
}

UNTRACED static int out_of_memory(void)
{
	STORE(trace->stopped, WRITE_FAILED);
	return 0;
}

UNTRACED static struct slot *find_slot(struct table *t, uint64_t function, uint64_t site, uint64_t pc)
{
	for (size_t i = hash(function + 31 * site + 961 * pc);; i++) {
		struct slot *slot = &t->slots[i & (t->slot_count - 1)];
		const struct totals *at = slot->totals;
		if (!at || (at->function == function && at->site == site && at->pc == pc))
			return slot;
	}
}

UNTRACED static int grow_slots(struct table *t)
{
	struct slot *old = t->slots;
	size_t old_count = t->slot_count, count = old ? 2 * old_count : 256;
	struct slot *slots = (struct slot *)allocate(count * sizeof *slots);
	if (!slots)
		return out_of_memory();
	t->slots = slots;
	t->slot_count = count;
	for (struct slot *s = old; s < old + old_count; s++)
		if (s->totals)
			*find_slot(t, s->totals->function, s->totals->site, s->totals->pc) = *s;
	if (old)
		munmap(old, old_count * sizeof *old);
	return 1;
}

UNTRACED static int grow_stack(struct table *t)
{
	size_t size = t->stack_room * sizeof *t->stack;
	void *stack = mremap(t->stack, size, 2 * size, MREMAP_MAYMOVE);
	if (stack == MAP_FAILED)
		return out_of_memory();
	t->stack = (struct call *)stack;
	t->stack_room *= 2;
	return 1;
}

/* take_table readies the thread for its first call. */
UNTRACED static int take_table(void)
{
	if (!self.totals) {
		self.totals = (struct thread_totals *)add_block(THREAD_BLOCK, sizeof *self.totals);
		if (!self.totals)
			return 0;
		self.totals->thread = __atomic_add_fetch(&thread_count, 1, __ATOMIC_RELAXED);
		self.totals->tid = syscall(SYS_gettid);
		prctl(PR_GET_NAME, self.totals->name);
	}
	pthread_mutex_lock(&lock);
	struct table *t = free_tables;
	if (t)
		free_tables = t->next_free;
	pthread_mutex_unlock(&lock);
	if (!t) {
		t = (struct table *)allocate(sizeof *t);
		if (!t)
			return out_of_memory();
		t->stack_room = 128;
		t->stack = (struct call *)allocate(t->stack_room * sizeof *t->stack);
		if (!t->stack || !grow_slots(t))
			return out_of_memory();
	}
	self.table = t;
	pthread_setspecific(thread_end, &self);
	return 1;
}

/* slot_for finds or makes the totals of an entry. A function's own have no site or pc. */
UNTRACED static struct slot *slot_for(uint64_t function, uint64_t site, uint64_t pc)
{
	struct table *t = self.table;
	struct slot *slot = find_slot(t, function, site, pc);
	if (slot->totals)
		return slot;

	struct slot made;
	if (pc) {
		struct slot *own = slot_for(function, 0, 0);
		if (!own)
			return NULL;
		made.function = own->function;
		made.totals = (struct totals *)add_block(SITE_BLOCK, sizeof *made.totals);
	} else {
		made.function = (struct function_totals *)add_block(FUNCTION_BLOCK, sizeof *made.function);
		made.totals = (struct totals *)made.function;
	}
	t->used++;
	if (!made.totals || (2 * t->used > t->slot_count && !grow_slots(t)))
		return NULL;
	made.totals->function = function, made.totals->site = site, made.totals->pc = pc;
	slot = find_slot(t, function, site, pc);
	*slot = made;
	return slot;
}

/* advance charges what was used since the last event to the innermost call. */
UNTRACED static void advance(void)
{
	struct thread_totals *th = self.totals;
	for (uint32_t i = 0; i <= counter_count; i++) {
		uint64_t reading = i ? self.counts[i - 1] : now(), used = reading - self.last[i];
		self.last[i] = reading;
		if (!th->depth)
			continue;
		struct slot *top = &self.table->stack[th->depth - 1].slot;
		th->clock[i] += used;
		top->totals->self[i] += used;
		top->function->totals.self[i] += used;
	}
}

/* Only the outermost of recursive calls counts towards the inclusive totals. */
UNTRACED static void open_totals(struct totals *t)
{
	t->calls++;
	if (t->open++)
		return;
	t->thread = self.totals->thread;
	for (uint32_t i = 0; i <= counter_count; i++)
		t->inclusive[i] -= self.totals->clock[i];
}

UNTRACED static void close_totals(struct totals *t)
{
	if (--t->open)
		return;
	for (uint32_t i = 0; i <= counter_count; i++)
		t->inclusive[i] += self.totals->clock[i];
}

UNTRACED static void pop_call(void)
{
	struct call *c = &self.table->stack[--self.totals->depth];
	struct function_totals *f = c->slot.function;
	close_totals(c->slot.totals);
	close_totals(&f->totals);

	uint64_t duration = self.totals->clock[0] - c->start;
	int shift = duration < 16 ? 0 : 60 - __builtin_clzll(duration);
	f->buckets[8 * shift + (duration >> shift)]++;
	if (duration < f->shortest)
		f->shortest = duration;
	if (duration > f->longest)
		f->longest = duration;
}

/* abandon ends the calls that have no exit, at the thread's last event. */
UNTRACED static void abandon(size_t live)
{
	while (self.totals->depth > live) {
		self.totals->unclosed++;
		pop_call();
	}
}

UNTRACED static int is_overwritten(const struct call *c, const struct event *next)
{
	enum { MOST_PENDING_BYTES = 128 }; /* arguments that are popped late move sp a little */
	int shares_frame = c->slot.totals->site == next->site;
	if (c->sp == next->sp)
		return !shares_frame;
	int popped_late = shares_frame && c->slot.totals->pc != next->pc && next->sp - c->sp <= MOST_PENDING_BYTES;
	return c->sp < next->sp && !popped_late;
}

UNTRACED static size_t live_at_entry(const struct event *next)
{
	const struct call *stack = self.table->stack;
	size_t n = self.totals->depth;
	if (!next->sp) /* it is on a signal stack, which says nothing of the others */
		return n;
	while (n && is_overwritten(&stack[n - 1], next))
		n--;
	/* One hook cannot be open twice in one frame: this is a second attempt. */
	for (size_t i = n; i-- > 0 && stack[i].sp == next->sp;)
		if (stack[i].slot.totals->pc == next->pc)
			return i;
	return n;
}

UNTRACED static uint64_t distance(uint64_t a, uint64_t b) { return a > b ? a - b : b - a; }

/* ended_by returns the call that an exit ends, or NULL if its function is not open. */
UNTRACED static struct call *ended_by(const struct event *e)
{
	struct call *stack = self.table->stack, *best = NULL;
	for (size_t i = self.totals->depth; i-- > 0;) {
		struct call *c = &stack[i];
		if (best && c[1].sp >= e->sp)
			break; /* the search has reached the exit's frame */
		if (c->slot.totals->function != e->function)
			continue;
		/* A function may pop its frame and then jump to the hook, with its caller's sp. */
		int jumped = e->pc == e->site;
		if (!best || (c->sp && (jumped ? c->sp < e->sp : distance(c->sp, e->sp) < distance(best->sp, e->sp))))
			best = c;
	}
	return best;
}

UNTRACED static void add_exit(const struct event *e)
{
	struct call *c = ended_by(e);
	self.totals->events++;
	if (!c) {
		self.totals->unmatched++;
		advance();
		return;
	}
	abandon(c - self.table->stack + 1);
	advance();
	pop_call();
}

UNTRACED static void add_entry(const struct event *e)
{
	struct thread_totals *th = self.totals;
	struct slot *slot = slot_for(e->function, e->site, e->pc);
	if (!slot || (th->depth == self.table->stack_room && !grow_stack(self.table)))
		return;
	abandon(live_at_entry(e));
	advance();

	struct function_totals *f = slot->function;
	if (!f->totals.calls)
		f->shortest = UINT64_MAX;
	if (!f->totals.open)
		f->opened_at = th->clock[0];
	open_totals(slot->totals);
	open_totals(&f->totals);
	struct call c = {*slot, e->sp, th->clock[0]};
	self.table->stack[th->depth++] = c;
	th->events++;
	th->calls++;
	if (th->depth > th->max_depth)
		th->max_depth = th->depth;
}

UNTRACED static void add_to_summary(int is_exit, const struct event *e)
{
	if (!self.table && !take_table())
		return;
	if (is_exit)
		add_exit(e);
	else
		add_entry(e);
}

/* end_thread gives up the thread's counters and table. If a later destructor makes
 * calls, it takes new ones and this runs again. */
UNTRACED static void end_thread(void *unused)
{
	(void)unused;
	if (forked || self.busy)
		return;
	self.busy = 1;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	for (uint32_t i = 0; i < counter_count; i++) {
		if (owns_counter(i))
			close(self.counter_fds[i]);
		self.counter_ids[i] = 0;
	}
	if (self.table) {
		abandon(0);
		prctl(PR_GET_NAME, self.totals->name);
		pthread_mutex_lock(&lock);
		self.table->next_free = free_tables;
		free_tables = self.table;
		pthread_mutex_unlock(&lock);
		self.table = NULL;
	}
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	self.busy = 0;
}

/* The hooks, and starting up. */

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
	if (!self.started) {
		self.started = 1;
		pthread_once(&once, start);
	}
	if (trace && !LOAD(trace->stopped)) {
		if ((uint64_t)pc < self.code_start || (uint64_t)pc >= self.code_end) {
			pause_counters();
			enter_module((uint64_t)pc);
			resume_counters();
		}
		if (!is_excluded((uint64_t)function)) {
			pause_counters();
			struct event e = {0, (uint64_t)function, (uint64_t)site, (uint64_t)pc, stack_position((uint64_t)sp)};
			if (summary)
				add_to_summary(is_exit, &e);
			else
				write_event(is_exit, &e);
			resume_counters();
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
	static uint64_t scratch[BATCH][sizeof(struct event) / sizeof(uint64_t) + MOST_COUNTERS];
	uint64_t best = UINT64_MAX, used = trace->used;
	self.code_end = UINT64_MAX, self.busy = 0;
	for (int batch = 0; batch < BATCHES; batch++) {
		self.next = (char *)scratch, self.end = self.next + BATCH * event_size;
		uint64_t begin = now();
		for (int i = 0; i < BATCH; i++)
			record(i & 1, NULL, NULL, scratch, NULL);
		uint64_t cost = (now() - begin) / BATCH;
		best = cost < best ? cost : best;
	}
	self.busy = 1, self.code_end = 0, self.next = self.end = NULL;
	/* A summary has made blocks for these calls, and no other thread has made any yet. */
	STORE(trace->used, used);
	self.totals = NULL, self.table = NULL, thread_count = 0;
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

UNTRACED static const char *setting(const char *name)
{
	const char *value = getenv(name);
	return value ? value : "";
}

/* The three read_ functions return what is wrong with their setting, or NULL. */
UNTRACED static const char *read_mode(void)
{
	const char *mode = setting("CALLTRACE_MODE");
	summary = !strcmp(mode, "summary");
	if (*mode && !summary && strcmp(mode, "events"))
		return "CALLTRACE_MODE must be events or summary";
	return NULL;
}

UNTRACED static const char *read_counters(void)
{
	const char *names = setting("CALLTRACE_COUNTERS");
	const struct counter *end = known_counters + sizeof known_counters / sizeof *known_counters;
	for (names += strspn(names, ", "); *names; names += strspn(names, ", ")) {
		size_t length = strcspn(names, ", ");
		const struct counter *c = known_counters;
		while (c < end && (strlen(c->name) != length || strncmp(c->name, names, length)))
			c++;
		int repeated = 0;
		for (uint32_t i = 0; i < counter_count; i++)
			repeated |= counters[i] == c;
		if (c == end || repeated || counter_count == MOST_COUNTERS)
			return "CALLTRACE_COUNTERS must be up to 4 different ones of page-faults, task-clock, instructions, "
			       "cycles, branches, branch-misses, cache-references and cache-misses";
		counters[counter_count++] = c;
		event_size += sizeof(uint64_t);
		names += length;
	}
	return NULL;
}

UNTRACED static const char *read_patterns(void)
{
	static char text[1 << 16];
	char *rest;
	if (snprintf(text, sizeof text, "%s", setting("CALLTRACE_EXCLUDE")) >= (int)sizeof text)
		return "CALLTRACE_EXCLUDE must be shorter than 64K";
	for (char *pattern = strtok_r(text, ", ", &rest); pattern; pattern = strtok_r(NULL, ", ", &rest)) {
		if (pattern_count == MOST_PATTERNS)
			return "CALLTRACE_EXCLUDE must have at most 64 patterns";
		patterns[pattern_count++] = pattern;
	}
	if (!pattern_count)
		return NULL;
	excluded = (uint64_t *)allocate(EXCLUDED_SLOTS * sizeof *excluded);
	return excluded ? NULL : "no memory for CALLTRACE_EXCLUDE";
}

UNTRACED static void write_settings(void)
{
	const char *exclude = setting("CALLTRACE_EXCLUDE");
	settings = (struct settings *)reserve(SETTINGS_BLOCK, (sizeof *settings + strlen(exclude) + 8) & ~7u);
	if (!settings)
		return;
	settings->summary = summary;
	settings->counter_count = counter_count;
	for (uint32_t i = 0; i < counter_count; i++)
		memcpy(settings->counters[i], counters[i]->name, strlen(counters[i]->name));
	memcpy(settings + 1, exclude, strlen(exclude));
}

/* map_trace reserves addresses for all that the file may grow to. A summary has no
 * budget, so it takes far more than it will need, or what a ulimit leaves. */
UNTRACED static struct header *map_trace(uint64_t *size)
{
	for (;; *size /= 4) {
		void *h = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (h != MAP_FAILED || !summary || *size <= 1 << 20)
			return (struct header *)h;
	}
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
	const char *mistake;
	if ((mistake = read_mode()) || (mistake = read_counters()) || (mistake = read_patterns())) {
		fprintf(stderr, "calltrace: not recording: %s\n", mistake);
		return;
	}
	uint64_t size = summary ? 16ull << 30 : budget();
	if (!size) {
		fputs("calltrace: not recording: CALLTRACE_BUDGET must be a size of at least 4K, such as 64M\n", stderr);
		return;
	}

	/* A new file, because another process may still have the old one mapped. */
	struct stat st;
	struct header *h;
	int is_plain = !summary && !counter_count && !pattern_count;
	if (!lstat(path, &st) && S_ISREG(st.st_mode))
		unlink(path);
	if ((fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0 || fstat(fd, &st) ||
	    (errno = posix_fallocate(fd, 0, sizeof *h)) ||
	    (!is_plain && (errno = pthread_key_create(&thread_end, end_thread))) ||
	    (h = map_trace(&size)) == MAP_FAILED) {
		fprintf(stderr, "calltrace: not recording: %s: %s\n", path, strerror(errno));
		return;
	}
	inode = st.st_ino;
	memcpy(h->magic, is_plain ? "CALLTRC1" : "CALLTRC2", sizeof h->magic);
	h->pid = getpid(), h->budget = size, h->used = sizeof *h;
	pthread_atfork(NULL, NULL, in_child);
	STORE(trace, h);
	if (!is_plain)
		write_settings();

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
