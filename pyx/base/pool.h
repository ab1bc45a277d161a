/* The native thread pool. Only pool.pyx includes this file, so a process has one pool.
 *
 * A caller posts a job and starts on its tasks at once. A worker joins the job by taking a seat
 * and its first task in one atomic step. So the caller waits only for tasks that are under way,
 * and never for a worker that is asleep or that the system has not yet given a core.
 */
#ifndef OGIVE_POOL_H
#define OGIVE_POOL_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef void (*ogive_task)(void *context, ptrdiff_t index);

enum {
    POOL_MAX_WORKERS = 1023,
    POOL_MAX_JOBS = 64,          /* at one time; a further caller runs its tasks alone */
    POOL_SPIN_NS = 100000,       /* before a thread sleeps: a few times the cost of waking it */
    POOL_RETRY_NS = 1000000000,  /* after a thread failed to start, before another is tried */
    POOL_STACK_BYTES = 4 << 20,  /* macOS would give 512 KiB */
    POOL_ONE_TASK = 1 << 16,     /* see `unclaimed` */
    POOL_CACHE_LINE = 128,
};

enum { WORKER_ABSENT, WORKER_ASLEEP, WORKER_AWAKE };

typedef struct {
    /* POOL_ONE_TASK times the tasks that nobody has taken, plus the seats left for workers. */
    _Alignas(POOL_CACHE_LINE) _Atomic int64_t unclaimed;
    atomic_int n_eligible; /* only workers with a lower number join, so that the rest fall asleep */
    atomic_int n_departed; /* workers that joined, and have finished their last task */
    atomic_int is_caller_asleep;
    /* A worker reads these only after it has joined. */
    ogive_task task;
    void *context;
    ptrdiff_t n_tasks;
    /* The seats that the job began with, or 0 while this slot is free. */
    _Alignas(POOL_CACHE_LINE) atomic_int n_seats;
} pool_job;

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
} pool_signal;

static struct {
    pool_job jobs[POOL_MAX_JOBS];
    atomic_int n_slots_used; /* no later entry of `jobs` has ever held one */
    atomic_uchar states[POOL_MAX_WORKERS];
    _Atomic int64_t next_start_ns;
    int n_cores;
    pool_signal departure; /* sleeping callers wait on this */
} pool;

/* One for each worker: glibc can block in signalling a condition that several threads wait on. */
static pool_signal pool_wakeups[POOL_MAX_WORKERS];

static inline int64_t pool_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void pool_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void pool_init_signal(pool_signal *signal) {
    pthread_mutex_init(&signal->mutex, NULL);
    pthread_cond_init(&signal->condition, NULL);
}

static void pool_notify(pool_signal *signal) {
    /* Once the mutex has been free, a waiter has either seen the news or begun to wait. */
    pthread_mutex_lock(&signal->mutex);
    pthread_mutex_unlock(&signal->mutex);
    pthread_cond_broadcast(&signal->condition);
}

static void *pool_serve(void *number);

/* Returns whether the thread started. It blocks all signals, which are left to Python's threads. */
static int pool_start_worker(int worker) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    if (pool_now_ns() < pool.next_start_ns || pthread_attr_init(&attributes)) return 0;
    pool_init_signal(&pool_wakeups[worker]);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, POOL_STACK_BYTES);
    sigfillset(&all);
    sigdelset(&all, SIGSEGV); /* a fault must still reach Python's faulthandler */
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, pool_serve, (void *)(intptr_t)worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error) pool.next_start_ns = pool_now_ns() + POOL_RETRY_NS;
    return !error;
}

/* Wakes or starts up to `count` eligible workers. The caller recruits one, and each worker that
 * joins recruits two, so few are woken for a short job or while there is no core for them. */
static void pool_recruit(pool_job *job, int count) {
    for (int worker = 0, n_eligible = job->n_eligible; worker < n_eligible && count; worker++) {
        unsigned char state = pool.states[worker];
        if (state == WORKER_AWAKE) continue;
        if (job->unclaimed < POOL_ONE_TASK) return;
        if (!atomic_compare_exchange_strong(&pool.states[worker], &state, WORKER_AWAKE)) continue;
        count--;
        if (state == WORKER_ASLEEP) {
            pool_notify(&pool_wakeups[worker]);
        } else if (!pool_start_worker(worker)) {
            pool.states[worker] = WORKER_ABSENT;
            return;
        }
    }
}

/* Runs the task that was taken when `unclaimed` had this value, then others until none is left.
 * Returns the number of seats that stayed empty. */
static int pool_run_tasks(pool_job *job, int64_t unclaimed) {
    while (unclaimed >= POOL_ONE_TASK) {
        job->task(job->context, job->n_tasks - unclaimed / POOL_ONE_TASK);
        unclaimed = atomic_fetch_sub(&job->unclaimed, POOL_ONE_TASK);
    }
    return unclaimed & (POOL_ONE_TASK - 1);
}

static inline int pool_is_open(pool_job *job, int64_t unclaimed, int worker) {
    return unclaimed >= POOL_ONE_TASK && unclaimed % POOL_ONE_TASK && worker < job->n_eligible;
}

static pool_job *pool_find_job(int worker) {
    for (pool_job *job = pool.jobs; job < pool.jobs + pool.n_slots_used; job++)
        if (pool_is_open(job, job->unclaimed, worker)) return job;
    return NULL;
}

static void pool_join(pool_job *job, int worker) {
    int64_t unclaimed = job->unclaimed;
    do {
        if (!pool_is_open(job, unclaimed, worker)) return;
    } while (!atomic_compare_exchange_weak(&job->unclaimed, &unclaimed,
                                           unclaimed - POOL_ONE_TASK - 1));
    if (unclaimed % POOL_ONE_TASK > 1) pool_recruit(job, 2);
    pool_run_tasks(job, unclaimed);
    job->n_departed++;
    if (job->is_caller_asleep) pool_notify(&pool.departure);
}

/* Returns NULL if no job comes soon. It keeps offering its core to other threads: if it must
 * share the core, it had better lose it here than in a task that the caller waits for. */
static pool_job *pool_spin_for_job(int worker) {
    int64_t deadline = pool_now_ns() + POOL_SPIN_NS;
    do {
        for (int i = 0; i < 64; i++) {
            pool_job *job = pool_find_job(worker);
            if (job) return job;
            pool_pause();
        }
        sched_yield();
    } while (pool_now_ns() < deadline);
    return NULL;
}

static void pool_sleep(int worker) {
    pool_signal *wakeup = &pool_wakeups[worker];
    pool.states[worker] = WORKER_ASLEEP;
    /* A caller that posted a job just now may have seen this worker still awake. */
    if (pool_find_job(worker)) pool.states[worker] = WORKER_AWAKE;
    pthread_mutex_lock(&wakeup->mutex);
    while (pool.states[worker] == WORKER_ASLEEP)
        pthread_cond_wait(&wakeup->condition, &wakeup->mutex);
    pthread_mutex_unlock(&wakeup->mutex);
}

static void *pool_serve(void *number) {
    int worker = (int)(intptr_t)number;
    for (;;) {
        pool_job *job = pool_spin_for_job(worker);
        if (job)
            pool_join(job, worker);
        else
            pool_sleep(worker);
    }
    return NULL;
}

static void pool_wait_for_workers(pool_job *job, int n_joined) {
    if (job->n_departed == n_joined) return;
    for (int64_t deadline = pool_now_ns() + POOL_SPIN_NS; pool_now_ns() < deadline; pool_pause())
        if (job->n_departed == n_joined) return;
    pthread_mutex_lock(&pool.departure.mutex);
    job->is_caller_asleep = 1;
    while (job->n_departed != n_joined)
        pthread_cond_wait(&pool.departure.condition, &pool.departure.mutex);
    job->is_caller_asleep = 0;
    pthread_mutex_unlock(&pool.departure.mutex);
}

/* Returns NULL if every slot is taken. */
static pool_job *pool_take_slot(int n_seats) {
    for (int slot = 0; slot < POOL_MAX_JOBS; slot++) {
        int vacant = 0, n_used = pool.n_slots_used;
        if (!atomic_compare_exchange_strong(&pool.jobs[slot].n_seats, &vacant, n_seats)) continue;
        while (n_used <= slot)
            if (atomic_compare_exchange_weak(&pool.n_slots_used, &n_used, slot + 1)) break;
        return &pool.jobs[slot];
    }
    return NULL;
}

/* Concurrent jobs get a worker for each of their seats while there are cores, and then share. */
static int pool_count_eligible(int n_seats) {
    int n_wanted = 0, most = n_seats > pool.n_cores - 1 ? n_seats : pool.n_cores - 1;
    for (int slot = 0; slot < pool.n_slots_used; slot++) n_wanted += pool.jobs[slot].n_seats;
    return n_wanted < most ? n_wanted : most;
}

static void ogive_parallel_for(ogive_task task, void *context, ptrdiff_t n_tasks, int n_threads) {
    int n_seats = (n_tasks < n_threads ? (int)n_tasks : n_threads) - 1;
    if (n_seats > POOL_MAX_WORKERS) n_seats = POOL_MAX_WORKERS;
    pool_job *job = n_seats > 0 ? pool_take_slot(n_seats) : NULL;
    if (!job) {
        for (ptrdiff_t index = 0; index < n_tasks; index++) task(context, index);
        return;
    }
    int64_t unclaimed = (int64_t)n_tasks * POOL_ONE_TASK + n_seats;
    job->task = task, job->context = context, job->n_tasks = n_tasks;
    atomic_store_explicit(&job->n_eligible, pool_count_eligible(n_seats), memory_order_relaxed);
    atomic_store_explicit(&job->n_departed, 0, memory_order_relaxed);
    job->unclaimed = unclaimed - POOL_ONE_TASK; /* posts the job, less the caller's first task */
    pool_recruit(job, 1);
    pool_wait_for_workers(job, n_seats - pool_run_tasks(job, unclaimed));
    atomic_store_explicit(&job->n_seats, 0, memory_order_release);
}

/* A forked child has none of its parent's workers or other callers, so it forgets them all. */
static void pool_reset(void) {
    int n_cores = pool.n_cores;
    memset(&pool, 0, sizeof pool);
    pool.n_cores = n_cores;
    pool_init_signal(&pool.departure);
}

/* Call once, before any job. Returns 0, or an error's number. No thread starts until needed. */
static int ogive_init_pool(void) {
    long n_cores = sysconf(_SC_NPROCESSORS_ONLN);
    pool.n_cores = n_cores < POOL_MAX_WORKERS ? (int)n_cores : POOL_MAX_WORKERS;
    pool_reset();
    return pthread_atfork(NULL, NULL, pool_reset);
}

#endif
