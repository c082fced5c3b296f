// Streams, static initializers, and exceptions through frames of every shape.
// flags: -O3
// flags-riscv64: -msave-restore
#include <alloca.h>
#include <cstdio>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#define NOINLINE __attribute__((noinline))

static volatile long sink;
static const std::string greeting(30, 'g');

struct Cleanup {
    NOINLINE ~Cleanup() { sink = sink + 1; }
};

NOINLINE static long checked(const std::vector<long> &values, size_t index) { return values.at(index); }

NOINLINE static long ten(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
    if (sink >= 0)
        throw a + b + c + d + e + f + g + h + i + j;
    return a;
}

// The call that throws has arguments on the stack.
NOINLINE static long pushes_arguments(long n) {
    Cleanup cleanup;
    try {
        return ten(n, sink, sink, sink, sink, sink, sink, sink, sink, sink);
    } catch (long total) {
        return total + std::to_string(total).size();
    }
}

NOINLINE static long variable_frame(size_t size) {
    Cleanup cleanup;
    auto *block = static_cast<volatile char *>(alloca(size));
    block[0] = 1;
    return checked({1, 2, 3}, size) + block[0];
}

using Value = std::variant<int, double, std::string, std::vector<int>>;

NOINLINE static std::string describe(const Value &value) {
    std::ostringstream out;
    std::visit([&](const auto &v) {
        if constexpr (std::is_same_v<decltype(v), const std::vector<int> &>)
            out << v.size();
        else
            out << v;
    }, value);
    return out.str();
}

NOINLINE static long count_words() {
    static std::unordered_map<std::string, std::shared_ptr<long>> counts;
    std::istringstream in("to be or not to be");
    for (std::string word; in >> word;)
        counts.emplace(word, std::make_shared<long>(1));
    return counts.size();
}

int main() {
    for (const Value &value : {Value(1), Value(greeting), Value(std::vector<int>(3))})
        sink = sink + describe(value).size();
    sink = sink + count_words() + pushes_arguments(1);
    try {
        variable_frame(40);
    } catch (const std::out_of_range &e) {
        std::puts(e.what());
    }
}
