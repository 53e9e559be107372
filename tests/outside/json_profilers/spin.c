// Two threads, each busy in a function of its own.
#include <pthread.h>

__attribute__((noinline)) void hot(void) {
  for (volatile long i = 0; i < 300000000; i++) {}
}

__attribute__((noinline)) void *cold(void *result) {
  for (volatile long i = 0; i < 100000000; i++) {}
  return result;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, cold, 0);
  hot();
  return pthread_join(thread, 0);
}
