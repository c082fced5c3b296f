// Ends in std::terminate or abort, in the way that its argument names.
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <vector>

#define KEEP __attribute__((noinline))

struct Literal : std::exception {
    const char *what() const noexcept override { return "a literal"; }
};
struct Tagged { virtual ~Tagged() {} long tag = 7; };
struct Member : Tagged, virtual std::exception {
    std::string text = "a member that is too long for the small buffer";
    const char *what() const noexcept override { return text.c_str(); }
};
// Its base has a text, which is not what what() gives.
struct Computed : std::runtime_error {
    Computed() : std::runtime_error("wrong") {}
    const char *what() const noexcept override { return std::getenv("HOME") ? "one" : "another"; }
};

KEEP void fail(const char *text) { throw std::runtime_error(text); }
KEEP void promise() noexcept { fail("past noexcept"); }
KEEP void handler() { std::abort(); }

KEEP void run(const std::string &way) {
    if (way == "runtime_error") fail("boom");
    if (way == "literal") throw Literal();
    if (way == "member") throw Member();
    if (way == "computed") throw Computed();
    if (way == "int") throw 42;
    if (way == "text") throw "a C string";
    if (way == "noexcept") promise();
    if (way == "handler") { std::set_terminate(handler); fail("handled"); }
    if (way == "nested") try { fail("first"); } catch (...) { throw std::logic_error("second"); }
    if (way == "terminate") try { fail("caught"); } catch (...) { std::terminate(); }
    if (way == "abort") try { fail("caught"); } catch (...) { std::abort(); }
    std::exception_ptr kept;
    try { fail("kept"); } catch (...) { kept = std::current_exception(); }
    if (way == "rethrown") std::rethrow_exception(kept);
    std::terminate();
}

int main(int, char **argv) { run(argv[1]); }
