/* Checks of the native pool, without Python. Usage: pool_checks [NAME]; no name runs them all. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

/* The pool starts its threads through this function, which can refuse, or hold them back. */
static atomic_int n_starts_allowed = 1 << 30, n_started, are_held;
static void *serve_when_released(void *number);

static int create_thread(pthread_t *thread, const pthread_attr_t *attributes,
                         void *(*function)(void *), void *argument) {
    if (n_starts_allowed-- <= 0) return EAGAIN;
    n_started++;
    return pthread_create(thread, attributes, serve_when_released, argument);
}

#define pthread_create create_thread
#include "base/pool.h"
#undef pthread_create

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)

static void *serve_when_released(void *number) {
    while (are_held) usleep(100);
    return pool_serve(number);
}

/* The counts are plain memory, so ThreadSanitizer sees a task that races with its caller. */
typedef struct {
    int counts[40], n_threads, sleep_us;
    atomic_int n_running;
} Tally;

static void count(void *context, ptrdiff_t index) {
    Tally *tally = context;
    CHECK(atomic_fetch_add_explicit(&tally->n_running, 1, memory_order_relaxed) < tally->n_threads);
    if (tally->sleep_us) usleep(tally->sleep_us * (index % 3));
    for (volatile int i = 0; i < 300; i++) {}
    tally->counts[index]++;
    atomic_fetch_sub_explicit(&tally->n_running, 1, memory_order_relaxed);
}

/* Jobs of many shapes. Pauses and slow tasks send both the workers and the caller to sleep. */
static void run_jobs(int n_jobs) {
    for (int job = 0; job < n_jobs; job++) {
        Tally tally = {.n_threads = 1 + job % 7, .sleep_us = job % 101 == 5 ? 200 : 0};
        int n_tasks = job * 13 % 41;
        ogive_parallel_for(count, &tally, n_tasks, tally.n_threads);
        for (int i = 0; i < 40; i++) CHECK(tally.counts[i] == (i < n_tasks));
        if (job % 97 == 0) usleep(job % 300);
    }
}

static void meet(void *n_absent, ptrdiff_t index) {
    for (--*(atomic_int *)n_absent; *(atomic_int *)n_absent;) usleep(20);
}

/* Returns only if this many threads really work at once. */
static void gather(int n_threads) {
    atomic_int n_absent = n_threads;
    ogive_parallel_for(meet, &n_absent, n_threads, n_threads);
}

static void each_task_once(void) { run_jobs(3000); }

static void no_wakeup_is_lost(void) {
    for (int i = 0; i < 100; i++) gather(2 + i % 5), usleep(2 * i);
}

static void *call(void *n_jobs) { return run_jobs((intptr_t)n_jobs), NULL; }

static void concurrent_callers(void) {
    pthread_t callers[POOL_MAX_JOBS + 16];
    for (int i = 0; i < POOL_MAX_JOBS + 16; i++)
        CHECK(!pthread_create(&callers[i], NULL, call, (void *)(intptr_t)(i < 4 ? 1000 : 20)));
    for (int i = 0; i < POOL_MAX_JOBS + 16; i++) pthread_join(callers[i], NULL);
    CHECK(n_started <= (pool.n_cores > 7 ? pool.n_cores : 7) - 1);
}

/* One chain of jobs within jobs, which outnumber the slots. */
static void nest(void *depth, ptrdiff_t index) {
    if (index || !depth)
        run_jobs(4);
    else
        ogive_parallel_for(nest, (void *)((intptr_t)depth - 1), 2, 2);
}

static void nested_jobs(void) { nest((void *)(POOL_MAX_JOBS + 5), 0); }

static void late_workers(void) {
    are_held = 1;
    run_jobs(200);
    CHECK(n_started > 0);
    are_held = 0;
    run_jobs(200);
}

static void threads_fail_to_start(void) {
    n_starts_allowed = 0;
    run_jobs(200);
    CHECK(n_starts_allowed == -1); /* it did not try again for every job */
    n_starts_allowed = 2;
    pool.next_start_ns = 0;
    gather(3);
    run_jobs(200);
    n_starts_allowed = 1 << 30;
    pool.next_start_ns = 0;
    gather(6);
}

static void idle_workers_sleep(void) {
    gather(5);
    for (int worker = 0; worker < 4; worker++)
        while (pool.states[worker] != WORKER_ASLEEP) usleep(100);
}

static void in_child(void (*check)(void)) {
    int status;
    pid_t child = fork();
    if (!child) alarm(120), check(), _exit(0);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void use_pool(void) { gather(3), run_jobs(20); }

static void fork_in_mid_job(void) {
    pthread_t caller;
    gather(4);
    CHECK(!pthread_create(&caller, NULL, call, (void *)3000));
    for (int i = 0; i < 20; i++) in_child(use_pool);
    pthread_join(caller, NULL);
    gather(4);
}

#define NAMED(check) {#check, check}
static const struct {
    const char *name;
    void (*run)(void);
} checks[] = {
    NAMED(each_task_once), NAMED(no_wakeup_is_lost),     NAMED(concurrent_callers),
    NAMED(nested_jobs),    NAMED(late_workers),          NAMED(idle_workers_sleep),
    NAMED(threads_fail_to_start),
#ifndef __SANITIZE_THREAD__ /* it cannot follow threads that start after such a fork */
    NAMED(fork_in_mid_job),
#endif
};

int main(int argc, char **argv) {
    CHECK(!ogive_init_pool());
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        if (argc > 1 && strcmp(argv[1], checks[i].name)) continue;
        in_child(checks[i].run); /* each has a fresh pool */
        puts(checks[i].name), fflush(stdout);
    }
}
