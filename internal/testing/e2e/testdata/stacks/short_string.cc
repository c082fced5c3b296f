// Throws its argument in a string that keeps a short text within itself.
#include <cstring>
#include <exception>
#include <string>

#ifdef _LIBCPP_VERSION
using String = std::string;
#else
// This has the layout of libc++'s, for the targets that lack that library here.
struct String {
    unsigned char is_long : 1;
    char within[15];
    const char *elsewhere;

    String(const char *text) : is_long(std::strlen(text) >= sizeof within), elsewhere(is_long ? text : "wrong") {
        std::strcpy(within, is_long ? "wrong" : text);
    }
    const char *c_str() const { return is_long ? elsewhere : within; }
};
#endif

struct Error : std::exception {
    String text;
    Error(const char *text) : text(text) {}
    const char *what() const noexcept override { return text.c_str(); }
};

int main(int, char **argv) { throw Error(argv[1]); }
