// Runs the report in a Go library.
void Report(void);
int main(void) { Report(); }
