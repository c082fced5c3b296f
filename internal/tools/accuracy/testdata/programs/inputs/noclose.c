// Preloaded, this keeps a program's libraries in place. The recorder lists the mappings
// only at the end.
int dlclose(void *library) { return 0; }
