// Stands for a third-party library, which knows nothing of upcaster.
char *slug(const char *title);
