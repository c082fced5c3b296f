/* A crash handler that writes an unspool snapshot of the faulting thread to the
 * file named by $CRASH_SNAPSHOT, and then lets the program die as it would have.
 * Link it in; there is nothing to call. For x86-64, arm64 and riscv64 Linux.
 *
 * The handler is async-signal-safe: no stdio, no malloc, no locks. A thread other
 * than the main one needs its own sigaltstack to report a stack overflow. */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { MAX_STACK = 16 << 20, MAX_CODE = 1 << 20, RED_ZONE = 128, GUARD_GAP = 1 << 20 };

static const char *output_path;
static int output;
static char buffer[4096];
static size_t buffered;

static void flush(void)
{
	for (ssize_t done = 0, n; (size_t)done < buffered; done += n)
		if ((n = write(output, buffer + done, buffered - done)) <= 0)
			break;
	buffered = 0;
}

static void put_char(char c)
{
	if (buffered == sizeof buffer)
		flush();
	buffer[buffered++] = c;
}

static void put(const char *s)
{
	while (*s)
		put_char(*s++);
}

static void put_number(uint64_t v, unsigned base, int digits)
{
	if (v >= base || digits > 1)
		put_number(v / base, base, digits - 1);
	put_char("0123456789abcdef"[v % base]);
}

/* Writes the text before an address, and the address. */
static void put_address(const char *before, uint64_t v)
{
	put(before), put("\"0x"), put_number(v, 16, 1), put("\"");
}

static void put_string(const char *s)
{
	put("\"");
	for (; *s; s++)
		if (*s == '"' || *s == '\\' || (unsigned char)*s < ' ')
			put("\\u"), put_number(*s, 16, 4);
		else
			put_char(*s);
	put("\"");
}

static void put_memory(const char *before, uint64_t start, uint64_t end)
{
	static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	put(before), put_address("{\"address\":", start), put(",\"data\":\"");
	for (const unsigned char *p = (void *)start; p < (unsigned char *)end; p += 3) {
		uint64_t left = end - (uint64_t)p;
		uint32_t group = p[0] << 16 | (left > 1 ? p[1] << 8 : 0) | (left > 2 ? p[2] : 0);
		for (unsigned i = 0; i < 4; i++)
			put_char(i <= left ? alphabet[group >> (18 - 6 * i) & 63] : '=');
	}
	put("\"}");
}

struct mapping {
	uint64_t start, end, offset;
	char perms[5], *path, line[4400];
};

static uint64_t parse_hex(char **s)
{
	uint64_t v = 0;
	for (char c; (c = *(*s)++) != ' ' && c != '-' && c;)
		v = v << 4 | (c <= '9' ? c - '0' : c - 'a' + 10);
	return v;
}

/* Reads the next line of /proc/self/maps: START-END PERMS OFFSET DEVICE INODE PATH. */
static int next_mapping(int maps, struct mapping *m)
{
	size_t n = 0;
	for (char c; read(maps, &c, 1) == 1 && c != '\n';)
		if (n < sizeof m->line - 1)
			m->line[n++] = c;
	m->line[n] = 0;
	if (n == 0)
		return 0;
	char *s = m->line;
	m->start = parse_hex(&s);
	m->end = parse_hex(&s);
	memcpy(m->perms, s, 4);
	s += 5;
	m->offset = parse_hex(&s);
	for (int field = 0; field < 2; field++) {
		s += strcspn(s, " ");
		s += strspn(s, " ");
	}
	m->path = s;
	return 1;
}

/* Returns the build ID note of the ELF file that starts at m, or NULL. With it,
 * a rebuilt file is never mistaken for the one that crashed. */
static const Elf64_Nhdr *find_build_id(const struct mapping *m)
{
	const Elf64_Ehdr *elf = (void *)m->start;
	uint64_t size = m->end - m->start;
	if (m->perms[0] != 'r' || memcmp(elf, ELFMAG, SELFMAG) != 0 || elf->e_phoff + elf->e_phnum * sizeof(Elf64_Phdr) > size)
		return NULL;
	const Elf64_Phdr *p = (void *)(m->start + elf->e_phoff);
	for (int i = 0; i < elf->e_phnum; i++, p++) {
		if (p->p_type != PT_NOTE || p->p_offset + p->p_filesz > size)
			continue;
		for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) + 4 < p->p_filesz;) {
			const Elf64_Nhdr *note = (void *)(m->start + p->p_offset + at);
			if (note->n_type == NT_GNU_BUILD_ID && memcmp(note + 1, "GNU", 4) == 0)
				return note;
			at += sizeof *note + (note->n_namesz + 3) / 4 * 4 + (note->n_descsz + 3) / 4 * 4;
		}
	}
	return NULL;
}

static void put_mappings(void)
{
	static struct mapping m, first; /* first is where the latest file starts */
	const char *comma = "";
	int maps = open("/proc/self/maps", O_RDONLY);
	while (next_mapping(maps, &m)) {
		if (m.offset == 0 && m.path[0] == '/') {
			first = m;
			first.path = first.line + (m.path - m.line);
		}
		if (m.perms[2] != 'x')
			continue;
		put(comma), put_address("{\"start\":", m.start), put_address(",\"end\":", m.end);
		put_address(",\"offset\":", m.offset), put(",\"path\":"), put_string(m.path);
		const Elf64_Nhdr *id = first.path && strcmp(first.path, m.path) == 0 ? find_build_id(&first) : NULL;
		if (id) {
			put(",\"build_id\":\"");
			for (unsigned i = 0; i < id->n_descsz; i++)
				put_number(((const unsigned char *)(id + 1))[4 + i], 16, 2);
			put("\"");
		}
		put("}");
		comma = ",";
	}
	close(maps);
}

/* Writes the stack, and the code that has no file, such as the vDSO. */
static void put_ranges(uint64_t sp)
{
	static struct mapping m;
	const char *comma = "";
	int maps = open("/proc/self/maps", O_RDONLY), have_stack = 0;
	while (next_mapping(maps, &m)) {
		if (m.perms[0] != 'r')
			continue;
		/* After an overflow, sp is below its stack. */
		if (!have_stack && m.perms[1] == 'w' && sp < m.end && sp + GUARD_GAP > m.start) {
			uint64_t start = sp - RED_ZONE > m.start ? sp - RED_ZONE : m.start;
			put_memory(comma, start, m.end - start < MAX_STACK ? m.end : start + MAX_STACK);
			have_stack = 1;
		} else if (m.perms[2] == 'x' && m.path[0] != '/' && m.end - m.start <= MAX_CODE) {
			put_memory(comma, m.start, m.end);
		} else {
			continue;
		}
		comma = ",";
	}
	close(maps);
}

#if defined(__x86_64__)
#define ARCH "x86-64"
#elif defined(__aarch64__)
#define ARCH "arm64"
#else
#define ARCH "riscv64"
#endif

/* Returns the stack pointer. */
static uint64_t put_registers(const mcontext_t *c)
{
#if defined(__x86_64__)
	static const char *const names[] = { "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rdi", "rsi", "rbp", "rbx", "rdx", "rax", "rcx", "rsp" };
	put_address("\"rip\":", c->gregs[REG_RIP]);
	for (int i = 0; i < 16; i++)
		put(",\""), put(names[i]), put_address("\":", c->gregs[i]);
	return c->gregs[REG_RSP];
#elif defined(__aarch64__)
	put_address("\"pc\":", c->pc), put_address(",\"sp\":", c->sp);
	for (int i = 0; i < 31; i++)
		put(",\"x"), put_number(i, 10, 1), put_address("\":", c->regs[i]);
	return c->sp;
#else
	put_address("\"pc\":", c->__gregs[0]);
	for (int i = 1; i < 32; i++)
		put(",\"x"), put_number(i, 10, 1), put_address("\":", c->__gregs[i]);
	return c->__gregs[2];
#endif
}

static void on_crash(int number, siginfo_t *info, void *context)
{
	static int taken;
	(void)info;
	while (__atomic_exchange_n(&taken, 1, __ATOMIC_SEQ_CST))
		pause(); /* another thread crashed first, and will end the process */
	if ((output = open(output_path, O_WRONLY | O_CREAT | O_TRUNC, 0600)) >= 0) {
		put("{\"snapshot\":1,\"arch\":\"" ARCH "\",\"pid\":"), put_number(getpid(), 10, 1);
		put(",\"mappings\":["), put_mappings(), put("]}\n");
		put("{\"tid\":"), put_number(syscall(SYS_gettid), 10, 1);
		put(",\"signal\":"), put_number(number, 10, 1), put(",\"regs\":{");
		uint64_t sp = put_registers(&((ucontext_t *)context)->uc_mcontext);
		put("},\"memory\":["), put_ranges(sp), put("]}\n");
		flush();
	}
	signal(number, SIG_DFL);
	raise(number); /* is taken when the handler returns */
}

__attribute__((constructor)) static void install(void)
{
	static char stack[64 << 10];
	static const int signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP };
	if (!(output_path = getenv("CRASH_SNAPSHOT")))
		return;
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL);
	struct sigaction action = { .sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
		sigaction(signals[i], &action, NULL);
}
