#include <vector>

int main(int argc, char **) { return std::vector<int>(1).at(argc); }
