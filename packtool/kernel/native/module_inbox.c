/* The queue of a pool of threads. A *job* is a task that they share in parts, and draw without ever taking the GIL.
   Anything else that is put here goes to one thread's Python.

   The threads and the locks are Python's, so this is the same on every system. Nobody waits for the GIL with the mutex. */
#include "module.h"

#include "files.h"

#ifdef _WIN32
static long process_id(void) { return 0; } /* there is no fork */
#else
#include <unistd.h>
static long process_id(void) { return (long)getpid(); }
#endif

typedef struct Item {
    PyObject *object;
    struct Item *next;
} Item;

typedef struct Job Job;

typedef struct {
    PyThread_type_lock mutex, bell; /* idle threads wait for the bell, which is free only while it rings */
    int is_ringing, is_closed;
    long process;
    Job *jobs; /* those with a part that no thread has taken, oldest first */
    Item *items, **end_of_items;
} Inbox;

struct Job {
    Inbox *inbox;
    Job *next;
    PyObject *inbox_capsule, *arguments; /* which own all that it points to */
    const Path *path;
    int is_of_masks;
    Task task;
    MaskTask masks;
    PyThread_type_lock checking, unfinished; /* the second is held until its last part has ended */
    int is_checked, is_refused;
    /* The rest belongs to the inbox's mutex. */
    int parts, taken, running, is_dropped, has_read;
    int failed_part; /* the first, so that the fault does not depend on which thread was faster */
    Status status;
    Fault fault;
    PyObject *raised[3];
};

static void lock(Inbox *inbox) { PyThread_acquire_lock(inbox->mutex, WAIT_LOCK); }

/* Wakes one thread if there is something to do. That thread wakes the next in the same way. */
static void unlock(Inbox *inbox) {
    int rings = !inbox->is_ringing && (inbox->jobs || inbox->items || inbox->is_closed);
    inbox->is_ringing |= rings;
    PyThread_release_lock(inbox->mutex);
    if (rings) PyThread_release_lock(inbox->bell);
}

static PyThread_type_lock held_lock(void) {
    PyThread_type_lock made = PyThread_allocate_lock();
    if (made) PyThread_acquire_lock(made, WAIT_LOCK);
    return made;
}

static void free_lock(PyThread_type_lock made) {
    if (made) PyThread_free_lock(made);
}

static void free_inbox(Inbox *inbox) {
    for (Item *item = inbox->items, *next; item && inbox->process == process_id(); item = next)
        next = item->next, Py_DecRef(item->object), free(item);
    if (inbox->process == process_id()) free_lock(inbox->mutex), free_lock(inbox->bell);
    free(inbox);
}

static void destroy_inbox(PyObject *capsule) { free_inbox(PyCapsule_GetPointer(capsule, "inbox")); }

PyObject *py_inbox(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    Inbox *inbox = allocate(0, sizeof *inbox);
    if (!inbox) return NULL;
    *inbox = (Inbox){PyThread_allocate_lock(), held_lock(), .process = process_id(), .end_of_items = &inbox->items};
    PyObject *capsule = inbox->mutex && inbox->bell ? PyCapsule_New(inbox, "inbox", destroy_inbox) : PyErr_NoMemory();
    if (!capsule) free_inbox(inbox);
    return capsule;
}

/* Converters for "O&". After a fork the mutex may be held for good, by a thread that is not there. */
static int inbox_of(PyObject *capsule, void *found) {
    Inbox *inbox = *(Inbox **)found = PyCapsule_GetPointer(capsule, "inbox");
    return inbox && (inbox->process == process_id() || refuse("its threads are in another process"));
}

static int scratch_of(PyObject *capsule, void *found) {
    return capsule == Py_None || (*(Scratch **)found = PyCapsule_GetPointer(capsule, "scratch"));
}

PyObject *py_close(PyObject *module, PyObject *args) {
    PyObject *capsule, *reference; /* as a weak reference's callback, it is given that too */
    (void)module;
    if (!PyArg_ParseTuple(args, "O|O", &capsule, &reference)) return NULL;
    Inbox *inbox = PyCapsule_GetPointer(capsule, "inbox");
    if (!inbox) return NULL;
    if (inbox->process == process_id()) lock(inbox), inbox->is_closed = 1, unlock(inbox);
    return Py_BuildValue("");
}

PyObject *py_put(PyObject *module, PyObject *args) {
    Inbox *inbox;
    PyObject *object;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&O", inbox_of, &inbox, &object)) return NULL;
    Item *item = allocate(0, sizeof *item);
    if (!item) return NULL;
    Py_IncRef(item->object = object);
    lock(inbox);
    *inbox->end_of_items = item, inbox->end_of_items = &item->next;
    unlock(inbox);
    return Py_BuildValue("");
}

/* Where the queue points to this job. For one that is not in it, that is its end. */
static Job **link_to(Inbox *inbox, const Job *job) {
    Job **link = &inbox->jobs;
    while (*link && *link != job) link = &(*link)->next;
    return link;
}

/* It needs the GIL. */
static void free_job(Job *job) {
    free_task(&job->task);
    if (job->inbox->process == process_id()) free_lock(job->checking), free_lock(job->unfinished);
    for (int at = 0; at < 3; at++) Py_DecRef(job->raised[at]);
    Py_DecRef(job->arguments), Py_DecRef(job->inbox_capsule);
    free(job);
}

/* No more of it is begun. Threads that are at work on it still need its memory, so the last of them frees it. */
static void destroy_job(PyObject *capsule) {
    Job *job = PyCapsule_GetPointer(capsule, "job"), **link;
    Inbox *inbox = job->inbox;
    int running = 0;
    if (inbox->process == process_id()) {
        lock(inbox);
        if (*(link = link_to(inbox, job))) *link = job->next;
        job->is_dropped = 1, running = job->running;
        unlock(inbox);
    }
    if (!running) free_job(job);
}

static PyObject *started(PyObject *args, int is_of_masks) {
    Inbox *inbox;
    PyObject *arguments, *capsule = NULL;
    int parts = 1;
    if (!PyArg_ParseTuple(args, is_of_masks ? "O&O!" : "O&O!i", inbox_of, &inbox, &PyTuple_Type, &arguments, &parts)) return NULL;
    Job *job = allocate(0, sizeof *job);
    if (!job) return NULL;
    job->inbox = inbox, job->is_of_masks = is_of_masks, job->failed_part = job->parts = parts < 1 ? 1 : parts;
    Py_IncRef(job->inbox_capsule = PyTuple_GetItem(args, 0)), Py_IncRef(job->arguments = arguments);
    job->checking = PyThread_allocate_lock(), job->unfinished = held_lock();
    if (!job->checking || !job->unfinished) PyErr_NoMemory();
    else if (is_of_masks ? parse_mask_task(arguments, &job->path, &job->masks) : parse_task(arguments, &job->path, &job->task))
        capsule = PyCapsule_New(job, "job", destroy_job);
    if (!capsule) return free_job(job), NULL;
    lock(inbox);
    *link_to(inbox, NULL) = job;
    unlock(inbox);
    return capsule;
}

PyObject *py_start(PyObject *module, PyObject *args) { return (void)module, started(args, 0); }
PyObject *py_start_masks(PyObject *module, PyObject *args) { return (void)module, started(args, 1); }

/* Parts begin at even samples, where mixed pairs do. */
static size_t first_sample(const Job *job, int part) {
    size_t first = (size_t)((uint64_t)job->task.count * part / job->parts);
    return job->task.views->program.mixes && part < job->parts ? first / 2 * 2 : first;
}

static Status run_part(Job *job, int part, Scratch *scratch, Fault *fault) {
    if (job->is_of_masks) return watch_mappings(), run_mask_task(job->path, &job->masks, scratch, fault);
    Status status = DONE;
    PyThread_acquire_lock(job->checking, WAIT_LOCK);
    if (!job->is_checked++) watch_mappings(), job->is_refused = (status = check_task(&job->task, fault)) != DONE;
    PyThread_release_lock(job->checking);
    if (job->is_refused) return status;
    return run_task(job->path, &job->task, first_sample(job, part), first_sample(job, part + 1), scratch, fault);
}

/* Runs the next part of a job in the queue. It is called with the mutex and without the GIL, and returns so. */
static void work_on(Job *job, Scratch *scratch) {
    Inbox *inbox = job->inbox;
    int part = job->taken++;
    if (job->taken == job->parts) *link_to(inbox, job) = job->next;
    job->running++;
    unlock(inbox);
    Fault fault;
    long reads = disk_reads();
    Status status = run_part(job, part, scratch, &fault);
    int has_read = disk_reads() > reads;
    PyGILState_STATE state = PyGILState_UNLOCKED;
    PyObject *raised[3] = {NULL, NULL, NULL};
    if (status != DONE) state = PyGILState_Ensure(), PyErr_Fetch(raised, raised + 1, raised + 2);
    lock(inbox);
    if (status != DONE && part < job->failed_part) {
        job->failed_part = part, job->status = status, job->fault = fault;
        for (int at = 0; at < 3; at++) {
            PyObject *later = job->raised[at];
            job->raised[at] = raised[at], raised[at] = later;
        }
    }
    job->has_read |= has_read;
    int is_last = !--job->running, is_orphan = is_last && job->is_dropped;
    if (is_last && job->taken == job->parts) PyThread_release_lock(job->unfinished);
    if (status == DONE && !is_orphan) return;
    unlock(inbox);
    if (status == DONE) state = PyGILState_Ensure();
    for (int at = 0; at < 3; at++) Py_DecRef(raised[at]);
    if (is_orphan) free_job(job);
    PyGILState_Release(state);
    lock(inbox);
}

static PY_TIMEOUT_T microseconds(double seconds) { return (PY_TIMEOUT_T)(seconds * 1e6); }

PyObject *py_serve(PyObject *module, PyObject *args) {
    Inbox *inbox;
    Scratch *scratch = NULL;
    Item *item = NULL;
    double seconds;
    int is_closed;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&O&d", inbox_of, &inbox, scratch_of, &scratch, &seconds)) return NULL;
    if (!scratch) return refuse("a thread needs its scratch"), NULL;
    Py_BEGIN_ALLOW_THREADS
    lock(inbox);
    for (int has_rung = 1; !(is_closed = inbox->is_closed) && !item && has_rung;) {
        if (inbox->jobs) {
            work_on(inbox->jobs, scratch);
        } else if ((item = inbox->items)) {
            if (!(inbox->items = item->next)) inbox->end_of_items = &inbox->items;
        } else {
            unlock(inbox);
            has_rung = PyThread_acquire_lock_timed(inbox->bell, microseconds(seconds), 0) == PY_LOCK_ACQUIRED;
            lock(inbox);
            if (has_rung) inbox->is_ringing = 0;
        }
    }
    unlock(inbox);
    Py_END_ALLOW_THREADS
    if (!item) return PyBool_FromLong(!is_closed);
    PyObject *object = item->object;
    free(item);
    return object;
}

/* The caller keeps the GIL if the job has ended, since it might be long in getting it back. */
static int has_ended(Job *job, Scratch *scratch, double seconds) {
    int ended = PyThread_acquire_lock(job->unfinished, NOWAIT_LOCK);
    if (!ended) {
        Py_BEGIN_ALLOW_THREADS
        lock(job->inbox);
        while (scratch && job->taken < job->parts) work_on(job, scratch);
        unlock(job->inbox);
        ended = PyThread_acquire_lock_timed(job->unfinished, microseconds(seconds), 1) == PY_LOCK_ACQUIRED;
        Py_END_ALLOW_THREADS
    }
    if (ended) PyThread_release_lock(job->unfinished);
    return ended;
}

PyObject *py_wait(PyObject *module, PyObject *args) {
    PyObject *capsule;
    Scratch *scratch = NULL;
    Inbox *inbox;
    double seconds;
    (void)module;
    if (!PyArg_ParseTuple(args, "OO&d", &capsule, scratch_of, &scratch, &seconds)) return NULL;
    Job *job = PyCapsule_GetPointer(capsule, "job");
    if (!job || !inbox_of(job->inbox_capsule, &inbox)) return NULL;
    if (!has_ended(job, scratch, seconds)) return Py_BuildValue("");
    if (job->status == RAISED) {
        for (int at = 0; at < 3; at++) Py_IncRef(job->raised[at]);
        PyErr_Restore(job->raised[0], job->raised[1], job->raised[2]);
    }
    return job->status == DONE ? PyBool_FromLong(job->has_read) : result_of(job->status, &job->fault);
}
