/* The Python face of the kernel. Every offset and shape is checked here, against the buffers themselves. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>
#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "kernel.h"

/* From 3.13 on, the headers ignore PY_SSIZE_T_CLEAN and name parsers in which Python 3.10 to 3.12 refuse "y#". The
 * stable ABI keeps these two, which take it in every version. */
#if defined(Py_LIMITED_API) && PY_VERSION_HEX >= 0x030D0000
PyAPI_FUNC(int) _PyArg_Parse_SizeT(PyObject *, const char *, ...);
PyAPI_FUNC(int) _PyArg_ParseTuple_SizeT(PyObject *, const char *, ...);
#define PyArg_Parse _PyArg_Parse_SizeT
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#endif

static const Path *paths[2];
static int path_count;

/* The limited API of Python 3.10 has no Py_buffer. "y#" gives the memory of a contiguous NumPy array all the same. */
typedef struct {
    const char *start;
    Py_ssize_t bytes;
} Memory;

static PyObject *refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return NULL;
}

static int aligned(Memory memory, size_t bytes) { return (uintptr_t)memory.start % bytes == 0; }

static int source_at(PyObject *sources, int64_t number, Memory *source) {
    if (number < 0 || number >= PyTuple_Size(sources)) return refuse("there is no such source") != NULL;
    return PyArg_Parse(PyTuple_GetItem(sources, (Py_ssize_t)number), "y#", &source->start, &source->bytes);
}

static int canvas_is_sound(const Canvas *canvas) {
    return (canvas->channels == 1 || canvas->channels == 3) && canvas->height >= 1 && canvas->height <= MAX_SIDE &&
           canvas->width >= 1 && canvas->width <= MAX_SIDE && (unsigned)canvas->source_type <= FLOAT32 &&
           (unsigned)canvas->type <= BFLOAT16 && (canvas->source_type == UINT8 || canvas->type != UINT8);
}

static int locate(PyObject *sources, const int64_t *numbers, const int64_t *offsets, const Placement *placements,
                  int shared, size_t count, const Canvas *canvas, const uint8_t **images) {
    size_t value_bytes = type_bytes(canvas->source_type);
    Memory source = {NULL, 0};
    int64_t values = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || numbers[i] != numbers[i - 1]) {
            if (!source_at(sources, numbers[i], &source)) return 0;
            values = aligned(source, value_bytes) ? source.bytes / value_bytes : 0;
        }
        if (!placement_fits(&placements[shared ? 0 : i], canvas, offsets[i], values))
            return refuse("an image or its box lies outside its source") != NULL;
        images[i] = (const uint8_t *)source.start + offsets[i] * value_bytes;
    }
    return 1;
}

static PyObject *py_render(PyObject *module, PyObject *args) {
    PyObject *sources;
    Memory numbers, offsets, placements, out, levels;
    Canvas canvas;
    int path, source_type, type;
    (void)module;
    if (!PyArg_ParseTuple(args, "iO!y#y#y#y#y#iiiiipppp", &path, &PyTuple_Type, &sources, &numbers.start,
                          &numbers.bytes, &offsets.start, &offsets.bytes, &placements.start, &placements.bytes,
                          &out.start, &out.bytes, &levels.start, &levels.bytes, &source_type, &type, &canvas.channels,
                          &canvas.height, &canvas.width, &canvas.planar, &canvas.bicubic, &canvas.clip, &canvas.stream))
        return NULL;
    canvas.source_type = (Type)source_type;
    canvas.type = (Type)type;
    if (path < 0 || path >= path_count || !canvas_is_sound(&canvas)) return refuse("there is no such canvas");

    size_t count = numbers.bytes / sizeof(int64_t);
    uint64_t canvas_bytes = (uint64_t)canvas.height * canvas.width * canvas.channels * type_bytes(canvas.type);
    int shared = placements.bytes == sizeof(Placement);
    if (offsets.bytes != numbers.bytes || (!shared && (size_t)placements.bytes != count * sizeof(Placement)) ||
        out.bytes / canvas_bytes != count || (size_t)levels.bytes != 2 * canvas.channels * sizeof(float))
        return refuse("the arrays differ in length");
    if (!aligned(numbers, 8) || !aligned(offsets, 8) || !aligned(placements, 8) || !aligned(levels, 4) ||
        !aligned(out, type_bytes(canvas.type)))
        return refuse("an array is not aligned");
    set_levels(&canvas, (const float *)levels.start, (const float *)levels.start + canvas.channels);

    const uint8_t **images = malloc((count + 1) * sizeof *images);
    if (!images) return PyErr_NoMemory();
    int ok = locate(sources, (const int64_t *)numbers.start, (const int64_t *)offsets.start,
                    (const Placement *)placements.start, shared, count, &canvas, images);
    if (ok) {
        Py_BEGIN_ALLOW_THREADS
        ok = render(paths[path], &canvas, images, (const Placement *)placements.start, shared, count, (uint8_t *)out.start);
        Py_END_ALLOW_THREADS
        if (!ok) PyErr_NoMemory();
    }
    free((void *)images);
    return ok ? Py_BuildValue("") : NULL;
}

static void advise(Memory range) {
#ifdef _WIN32
    (void)range;
#else
    enum { STEP = 128 << 10 }; /* Linux cuts one request at the device's read-ahead size, which can be this small */
    uintptr_t end = (uintptr_t)range.start + range.bytes;
    uintptr_t at = (uintptr_t)range.start & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
    for (; at < end; at += STEP) madvise((void *)at, end - at < STEP ? end - at : STEP, MADV_WILLNEED);
#endif
}

static PyObject *py_read_ahead(PyObject *module, PyObject *args) {
    PyObject *sources;
    Memory table;
    (void)module;
    if (!PyArg_ParseTuple(args, "O!y#", &PyTuple_Type, &sources, &table.start, &table.bytes)) return NULL;
    if (!aligned(table, 8)) return refuse("an array is not aligned");
    size_t count = table.bytes / (3 * sizeof(int64_t));
    Memory *ranges = malloc((count + 1) * sizeof *ranges);
    if (!ranges) return PyErr_NoMemory();
    int ok = 1;
    for (size_t i = 0; ok && i < count; i++) {
        const int64_t *row = (const int64_t *)table.start + 3 * i; /* source, first byte, bytes */
        ok = source_at(sources, row[0], &ranges[i]);
        if (ok && (row[1] < 0 || row[2] < 0 || row[1] > ranges[i].bytes - row[2]))
            ok = refuse("a range lies outside its source") != NULL;
        if (ok) ranges[i] = (Memory){ranges[i].start + row[1], (Py_ssize_t)row[2]};
    }
    Py_BEGIN_ALLOW_THREADS
    for (size_t i = 0; ok && i < count; i++) advise(ranges[i]);
    Py_END_ALLOW_THREADS
    free(ranges);
    return ok ? Py_BuildValue("") : NULL;
}

static PyObject *py_paths(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return path_count == 1 ? Py_BuildValue("(s)", paths[0]->name) : Py_BuildValue("(ss)", paths[0]->name, paths[1]->name);
}

static PyMethodDef methods[] = {
    {"render", py_render, METH_VARARGS, "Draw images onto canvases."},
    {"read_ahead", py_read_ahead, METH_VARARGS, "Ask the system to start reading ranges of mapped files."},
    {"paths", py_paths, METH_NOARGS, "The names of the paths that this CPU can run, fastest last."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__native(void) {
    paths[0] = &portable_path;
    paths[1] = avx2_path();
    path_count = paths[1] ? 2 : 1;
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED); /* it has no state that changes */
#endif
    return module;
}
