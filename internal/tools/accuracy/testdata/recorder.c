// A plugin for qemu-user 7.2 that records the true stacks of a program's main thread.
// It follows calls and returns on a shadow stack, and takes a sample the first time that
// the thread comes to an address. It reads no unwind tables and no symbols.
//
//   qemu-ARCH -singlestep -plugin recorder.so,out=PREFIX[,every=N][,steps=N] PROGRAM
//
// PREFIX.samples gets one record.Sample a line, and PREFIX.maps qemu's own mappings,
// among which are the program's. every=N samples one address in N, and steps=N ends the
// program after so many instructions. Signals and other stacks are not followed.
//
// The host must be x86-64. This version of qemu offers plugins no registers, so they are
// read from the CPU state, to which rbp points in the code that it generates.
#define _GNU_SOURCE
#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef uint64_t word;

// Debian ships no header for qemu's plugin interface.
int qemu_plugin_version = 1;
void qemu_plugin_register_vcpu_tb_trans_cb(word id, void (*)(word id, void *block));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(void), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_ret_cb(word id, void (*)(word id, unsigned cpu, int64_t number, int64_t result));
void qemu_plugin_register_atexit_cb(word id, void (*)(word id, void *data), void *data);
void *qemu_plugin_tb_get_insn(void *block, size_t index);
word qemu_plugin_tb_vaddr(void *block);
const unsigned char *qemu_plugin_insn_data(void *insn);
size_t qemu_plugin_insn_size(void *insn);
void *qemu_plugin_insn_haddr(void *insn);

enum { MAX_DEPTH = 1 << 16, MAX_STACK = 8 << 20, MAX_SAMPLES = 1 << 22, SEEN_BITS = 23, RED_ZONE = 128, PAGE = 4096 };

static enum { X86, ARM, RISCV } arch;
static const int first_register[] = {[ARM] = 8, [RISCV] = 0}; // in words from the start of the CPU state
static const int sp_number[] = {[X86] = 4, [ARM] = 31, [RISCV] = 2};

// What an instruction does to the flow of control. MILLICODE is riscv64's call through t0.
enum flow { NEXT, CALL, MILLICODE, RETURN, JUMP };
enum { FLOW_BITS = 3 };

static struct frame {
    word resume, sp;                  // the return address, and the stack pointer on entry
    word last_call, second_last_call; // the steps at which it made its latest calls
    bool millicode;
} frames[MAX_DEPTH];
static word depth;

// The addresses that have been sampled, as a hash table. One whose sample was withdrawn
// has its top bit set, and may be sampled again.
static word seen[1 << SEEN_BITS];
static const word WITHDRAWN = 1ul << 63;

static struct taken {
    word step, *seen;
    long file_offset;
} taken[MAX_SAMPLES];
static word num_taken;

static word steps, max_steps = -1, every = 1, entry_point, stack_top, last_pc;
static enum flow last_flow;
static bool started, finished;
static pid_t pid;
static char *prefix;
static FILE *samples;

static void die(const char *why) {
    fprintf(stderr, "recorder: %s\n", why);
    _exit(2);
}

static FILE *create(const char *suffix) {
    char *path;
    FILE *file = asprintf(&path, "%s.%s", prefix, suffix) < 0 ? NULL : fopen(path, "we");
    if (!file) die("cannot write the output");
    return file;
}

static enum flow decode_x86(const unsigned char *code, size_t size) {
    static const char prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
    while (size > 1 && (*code >> 4 == 4 /* REX */ || memchr(prefixes, *code, sizeof prefixes - 1))) {
        code++;
        size--;
    }
    int digit = size > 1 && *code == 0xff ? code[1] >> 3 & 7 : 0;
    if (*code == 0xe8 || digit == 2) return CALL;
    if (*code == 0xc3 || *code == 0xc2) return RETURN;
    return digit == 4 ? JUMP : NEXT;
}

static enum flow decode_arm(uint32_t insn) {
    static const enum flow by_register[] = {JUMP, CALL, RETURN, NEXT}; // br, blr, ret
    if (insn >> 26 == 0x25) return CALL;                               // bl
    return insn >> 25 == 0x6b ? by_register[insn >> 21 & 3] : NEXT;
}

static enum flow decode_riscv(uint32_t insn, size_t size) {
    enum { ZERO = 0, RA = 1, T0 = 5 };
    int rd = insn >> 7 & 31, rs = insn >> 15 & 31;
    if (size == 2) { // c.jr and c.jalr have their source where others have rd
        if ((insn & 0xe07f) != 0x8002 || rd == ZERO) return NEXT;
        if (insn >> 12 & 1) return CALL;
        return rd == RA ? RETURN : JUMP;
    }
    if ((insn & 0x77) != 0x67) return NEXT; // neither jal nor jalr
    if (rd == RA) return CALL;
    if (rd == T0) return MILLICODE;
    if (insn & 8) return NEXT; // a direct jump
    return rd == ZERO && rs == RA ? RETURN : JUMP;
}

static enum flow decode(const unsigned char *code, size_t size) {
    if (arch == X86) return decode_x86(code, size);
    uint32_t insn = 0;
    memcpy(&insn, code, size);
    return arch == ARM ? decode_arm(insn) : decode_riscv(insn, size);
}

static void write_base64(const unsigned char *bytes, size_t n) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < n; i += 3) {
        bool two = i + 1 < n, three = i + 2 < n;
        unsigned group = bytes[i] << 16 | (two ? bytes[i + 1] << 8 : 0) | (three ? bytes[i + 2] : 0);
        putc_unlocked(digits[group >> 18], samples);
        putc_unlocked(digits[group >> 12 & 63], samples);
        putc_unlocked(two ? digits[group >> 6 & 63] : '=', samples);
        putc_unlocked(three ? digits[group & 63] : '=', samples);
    }
}

static void write_registers(word pc, const word *regs) {
    static const char *x86[] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
                                "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
    fprintf(samples, "\"%s\":\"0x%lx\"", arch == X86 ? "rip" : "pc", pc);
    for (int r = arch == RISCV ? 1 : 0; r < (arch == X86 ? 16 : 32); r++) {
        if (arch == X86) fprintf(samples, ",\"%s\"", x86[r]);
        else if (arch == ARM && r == sp_number[ARM]) fputs(",\"sp\"", samples);
        else fprintf(samples, ",\"x%d\"", r);
        fprintf(samples, ":\"0x%lx\"", regs[r]);
    }
}

// zeros_at returns the length of the whole pages of zeros from the start of a page on.
static word zeros_at(word address) {
    static const char zeros[PAGE];
    word end = address;
    while (end < stack_top && memcmp((void *)end, zeros, PAGE) == 0) end += PAGE;
    return end - address;
}

// write_stack writes the stack from low up as regions of memory. It leaves out long runs
// of zeros, since a frame may hold megabytes of empty arrays.
static void write_stack(word low) {
    enum { MIN_GAP = 16 * PAGE };
    for (const char *comma = ""; low < stack_top; comma = ",") {
        word end = low, gap = 0;
        while (end < stack_top && gap < MIN_GAP) {
            end = (end + PAGE) & -(word)PAGE;
            gap = zeros_at(end);
        }
        fprintf(samples, "%s{\"address\":\"0x%lx\",\"data\":\"", comma, low);
        write_base64((unsigned char *)low, end - low);
        fputs("\"}", samples);
        low = end + gap;
    }
}

static void take_sample(word pc, const word *regs, word *slot) {
    word low = regs[sp_number[arch]] - (arch == X86 ? RED_ZONE : 0);
    if (stack_top - low > MAX_STACK) die("the program left its stack");
    if (num_taken == MAX_SAMPLES) die("there are too many samples");
    taken[num_taken++] = (struct taken){steps, slot, ftell(samples)};
    fprintf(samples, "{\"tid\":%lu,\"regs\":{", num_taken);
    write_registers(pc, regs);
    fputs("},\"memory\":[", samples);
    write_stack(low);
    fprintf(samples, "],\"truth\":[\"0x%lx\"", pc);
    for (word i = depth; i > 0; i--) fprintf(samples, ",\"0x%lx\"", frames[i - 1].resume);
    fputs("]}\n", samples);
}

static void sample_if_new(word pc, const word *regs) {
    word hash = pc * 0x9e3779b97f4a7c15;
    if ((hash >> 20) % every != 0) return;
    word i = hash >> (64 - SEEN_BITS);
    while (seen[i] != 0 && (seen[i] & ~WITHDRAWN) != pc) i = (i + 1) % (1 << SEEN_BITS);
    if (seen[i] == pc) return;
    seen[i] = pc;
    take_sample(pc, regs, &seen[i]);
}

// No stack is the true one while longjmp or an exception switches stacks.
static void withdraw_samples(word since) {
    while (num_taken > 0 && taken[num_taken - 1].step >= since) {
        struct taken *t = &taken[--num_taken];
        *t->seen |= WITHDRAWN;
        fseek(samples, t->file_offset, SEEK_SET);
    }
}

static void push_frame(const word *regs) {
    word sp = regs[sp_number[arch]];
    if (depth == MAX_DEPTH) die("the stack is too deep");
    if (depth > 0) {
        struct frame *caller = &frames[depth - 1];
        caller->second_last_call = caller->last_call;
        caller->last_call = steps;
    }
    bool millicode = last_flow == MILLICODE;
    int link = arch == ARM ? 30 : millicode ? 5 : 1;
    word resume = arch == X86 ? *(word *)sp : regs[link];
    frames[depth++] = (struct frame){resume, sp, steps, steps, millicode};
}

// follow_transfer updates the shadow stack, now that a transfer has led to pc.
static void follow_transfer(word pc, const word *regs) {
    if (last_flow == CALL || last_flow == MILLICODE) {
        push_frame(regs);
        return;
    }
    if (depth == 0) return;
    struct frame *top = &frames[depth - 1];
    word sp = regs[sp_number[arch]];
    bool balanced = sp == top->sp + (arch == X86 ? 8 : 0) || top->millicode;
    if (pc == top->resume && balanced) {
        depth--;
        return;
    }
    bool returns_elsewhere = sp == top->sp && last_flow == RETURN && arch != X86;
    if (sp > top->sp || returns_elsewhere) {
        withdraw_samples(top->second_last_call);
        // A retpoline's ret leaves the frame that it jumps in, whose return address is at sp.
        while (depth > 0 && frames[depth - 1].sp + (arch == X86 ? 1 : 0) <= sp) depth--;
    }
}

static void finish(word id, void *unused) {
    if (finished) return;
    finished = true;
    FILE *maps = create("maps"), *own = fopen("/proc/self/maps", "r");
    if (!own) die("cannot read the mappings");
    for (int c = getc(own); c != EOF; c = getc(own)) putc(c, maps);
    if (fflush(NULL) != 0 || ftruncate(fileno(samples), ftell(samples)) != 0) die("cannot write the output");
}

// read_auxiliary_vector is given the first stack, which has argc, argv and envp before that.
static void read_auxiliary_vector(const word *stack) {
    const word *p = stack + 1;
    for (int lists = 0; lists < 2; p++)
        if (*p == 0) lists++;
    for (; p[0] != AT_NULL; p += 2) {
        if (p[0] == AT_ENTRY) entry_point = p[1];
        if (p[0] == AT_EXECFN) stack_top = (p[1] + PAGE) & -(word)PAGE;
    }
}

// step runs before each instruction. data holds its address and its flow.
__attribute__((used)) static void step(unsigned cpu, word data, const word *state) {
    word pc = data >> FLOW_BITS;
    const word *regs = state + first_register[arch];
    bool repeats = pc == last_pc; // as a string instruction does
    if (cpu != 0 || finished || repeats) return;
    if (entry_point == 0) read_auxiliary_vector((word *)regs[sp_number[arch]]);
    if (pc == entry_point) started = true;
    if (!started) return;
    if (++steps > max_steps) {
        finish(0, NULL);
        _exit(0);
    }
    if (last_flow != NEXT) follow_transfer(pc, regs);
    last_pc = pc;
    last_flow = data & ((1 << FLOW_BITS) - 1);
    sample_if_new(pc, regs);
}

// step_with_state passes the CPU state to step as a third argument.
__attribute__((naked)) static void step_with_state(void) { __asm__("mov %rbp, %rdx; jmp step"); }

// Under -singlestep, each block is one instruction.
static void on_translation(word id, void *block) {
    void *insn = qemu_plugin_tb_get_insn(block, 0);
    word pc = qemu_plugin_tb_vaddr(block);
    if ((word)qemu_plugin_insn_haddr(insn) != pc) die("guest and host addresses differ");
    word data = pc << FLOW_BITS | decode(qemu_plugin_insn_data(insn), qemu_plugin_insn_size(insn));
    qemu_plugin_register_vcpu_tb_exec_cb(block, step_with_state, 0, (void *)data);
}

// The child of a fork must not write its copy of the buffer.
static void on_syscall_return(word id, unsigned cpu, int64_t number, int64_t result) {
    if (result != 0 || finished || getpid() == pid) return;
    finished = true;
    __fpurge(samples);
}

// The first member of qemu's description of itself is the target's name.
int qemu_plugin_install(word id, const char **target, int argc, char **argv) {
    arch = strcmp(*target, "x86_64") == 0 ? X86 : strcmp(*target, "aarch64") == 0 ? ARM : RISCV;
    for (int i = 0; i < argc; i++) {
        if (strncmp(argv[i], "out=", 4) == 0) prefix = strdup(argv[i] + 4);
        else if (!sscanf(argv[i], "every=%lu", &every) && !sscanf(argv[i], "steps=%lu", &max_steps)) return 1;
    }
    if (!prefix || every == 0) return 1;
    pid = getpid();
    samples = create("samples");
    static char buffer[1 << 20];
    setvbuf(samples, buffer, _IOFBF, sizeof buffer);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_syscall_return);
    qemu_plugin_register_atexit_cb(id, finish, NULL);
    return 0;
}
