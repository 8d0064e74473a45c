/* Whichever name a client opens, it gets the one library, and so one set of streams. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* first = NULL;
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    void* function = library != NULL ? dlsym(library, "aclnnAddGetWorkspaceSize") : NULL;
    if (first == NULL) first = function;
    if (function == NULL || function != first) {
      fprintf(stderr, "%s is not the same library as %s\n", argv[i], argv[1]);
      return 1;
    }
  }
  return 0;
}
