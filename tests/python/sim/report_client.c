/* A C program for test_report.py. Each argument is one thing to do. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "acl/acl.h"
#include "opsnn/opsnn.h"
#include "opsnn/report.h"

static void Check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", aclGetRecentErrMsg());
  exit(1);
}

static void Negate(int64_t length) {
  static float data[16 * 1500];
  aclTensor* x = aclCreateTensor(&length, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, data);
  const opsnnArgument arguments[] = {{OPSNN_TENSOR, {.tensor = x}}, {OPSNN_TENSOR, {.tensor = x}}};
  uint64_t bytes = 0;
  aclOpExecutor* executor = NULL;
  Check(opsnnGetWorkspaceSize("Neg", arguments, 2, &bytes, &executor));
  Check(opsnnRun(NULL, 0, executor, NULL));
  Check(aclrtSynchronizeStream(NULL));
  Check(aclDestroyTensor(x));
}

static void* NegateOften(void* unused) {
  for (int k = 0; k < 50; ++k) Negate(64 + k);
  return unused;
}

static void* NegateForever(void* unused) {
  for (;;) NegateOften(unused);
  return unused;
}

static void Do(const char* what) {
  pthread_t threads[4];
  if (strcmp(what, "call") == 0) {
    Negate(64);
  } else if (strcmp(what, "threads") == 0) {
    for (int k = 0; k < 4; ++k) Check(pthread_create(&threads[k], NULL, NegateOften, NULL));
    for (int k = 0; k < 4; ++k) Check(pthread_join(threads[k], NULL));
  } else if (strcmp(what, "busy") == 0) {
    Check(pthread_create(threads, NULL, NegateForever, NULL));
  } else if (strcmp(what, "many") == 0) {
    char name[32];
    for (int k = 0; k < 1500; ++k) Negate(16 * (1 + k));
    for (int k = 0; k < 100000; ++k) {
      snprintf(name, sizeof name, "own %d", k);
      Check(opsnnReportCpuCall(name, "by choice"));
    }
  } else if (strcmp(what, "fork") == 0) {
    if (fork() == 0) {
      Negate(7);
      exit(0);
    }
    wait(NULL);
  } else if (strcmp(what, "chdir") == 0) {
    Check(chdir(".."));
  } else if (strcmp(what, "write") == 0) {
    Check(opsnnWriteReport());
  } else if (strcmp(what, "finalize") == 0) {
    Check(aclFinalize());
  } else if (strcmp(what, "vanish") == 0) {
    _exit(0);
  } else {
    Check(opsnnReportCpuCall(what, what));
  }
}

int main(int argc, char** argv) {
  Check(aclInit(NULL));
  printf("%d\n", (int)getpid());
  for (int k = 1; k < argc; ++k) Do(argv[k]);
  return 0;
}
