// Calls into the crash program, built as a library.
void viaC(void);
int main(void) { viaC(); }
