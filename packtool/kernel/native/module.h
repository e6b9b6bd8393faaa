/* What the files named module share. Only they know of Python. */
#ifndef PACKTOOL_MODULE_H
#define PACKTOOL_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "masks.h"
#include "task.h"

/* From 3.13 on, the headers ignore PY_SSIZE_T_CLEAN and name parsers in which Python 3.10 to 3.12 refuse "y#". The
 * stable ABI keeps these two, which take it in every version. */
#if defined(Py_LIMITED_API) && PY_VERSION_HEX >= 0x030D0000
PyAPI_FUNC(int) _PyArg_Parse_SizeT(PyObject *, const char *, ...);
PyAPI_FUNC(int) _PyArg_ParseTuple_SizeT(PyObject *, const char *, ...);
#define PyArg_Parse _PyArg_Parse_SizeT
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#endif

extern const Path *paths[4];
extern int path_count;

/* `arguments` are those of `render`, but for the scratch. They must outlive the task, which `free_task` ends. */
int parse_task(PyObject *arguments, const Path **path, Task *task);
void free_task(Task *task);
int parse_mask_task(PyObject *arguments, const Path **path, MaskTask *task);

PyObject *py_buffers(PyObject *module, PyObject *args), *py_render(PyObject *module, PyObject *args);
PyObject *py_read_ahead(PyObject *module, PyObject *args);
PyObject *py_inbox(PyObject *module, PyObject *args), *py_close(PyObject *module, PyObject *args);
PyObject *py_put(PyObject *module, PyObject *args), *py_start(PyObject *module, PyObject *args);
PyObject *py_start_masks(PyObject *module, PyObject *args);
PyObject *py_serve(PyObject *module, PyObject *args), *py_wait(PyObject *module, PyObject *args);

static inline int refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return 0;
}

static inline void *allocate(size_t count, size_t bytes) {
    void *memory = calloc(count + 1, bytes);
    if (!memory) PyErr_NoMemory();
    return memory;
}

/* The limited API of Python 3.10 has no Py_buffer. "y#" gives the memory of a contiguous NumPy array all the same. */
static inline int memory_of(PyObject *array, void *memory) {
    const char *start;
    Py_ssize_t bytes;
    if (!PyArg_Parse(array, "y#", &start, &bytes)) return 0;
    *(Memory *)memory = (Memory){(const uint8_t *)start, bytes};
    return 1;
}

/* For an array of numbers that are read in place. */
static inline int table_of(PyObject *array, void *memory) {
    return memory_of(array, memory) && ((uintptr_t)((Memory *)memory)->start % 8 == 0 || refuse("an array is not aligned"));
}

/* A capsule frees its memory without running any Python, so no Ctrl-C can get lost there. It keeps `owner` alive. */
static inline PyObject *capsule_of(void *pointer, const char *name, PyCapsule_Destructor destroy, PyObject *owner) {
    PyObject *capsule = PyCapsule_New(pointer, name, destroy);
    if (capsule) {
        Py_IncRef(owner);
        PyCapsule_SetContext(capsule, owner);
    }
    return capsule;
}

static inline PyObject *result_of(Status status, const Fault *fault) {
    if (status == RAISED) return NULL;
    if (status == NO_MEMORY) return PyErr_NoMemory();
    if (status == REFUSED) return refuse(fault->message), NULL;
    return status == DAMAGED ? Py_BuildValue("(ns)", (Py_ssize_t)fault->sample, fault->message) : Py_BuildValue("");
}

#endif
