/* The Python face of the kernel: it turns arguments into plain memory, and lets go of the GIL. _native.pyi has the
   signatures, and the other files named module have more of the functions. */
#include "module.h"

#include <math.h>

#include "compact.h"
#include "draws.h"
#include "files.h"
#include "moves.h"

const Path *paths[4];
int path_count;

/* Lets go of the GIL, unless the work is so little that getting it back may take longer. */
static PyThreadState *let_go_for(int64_t numbers) { return numbers > 1024 ? PyEval_SaveThread() : NULL; }

static void destroy_scratch(PyObject *capsule) {
    Scratch *scratch = PyCapsule_GetPointer(capsule, "scratch");
    scratch_free(scratch, 0);
    free(scratch);
}

static PyObject *py_scratch(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    Scratch *scratch = allocate(0, sizeof(Scratch));
    PyObject *capsule = scratch ? capsule_of(scratch, "scratch", destroy_scratch, NULL) : NULL;
    if (!capsule) free(scratch);
    return capsule;
}

int parse_mask_task(PyObject *arguments, const Path **path, MaskTask *task) {
    Memory spans, placements, ops, ranges;
    int number, fill;
    *task = (MaskTask){0};
    if (!PyArg_ParseTuple(arguments, "iO&pO&(O&O&O&)O&piO&", &number, table_of, &task->runs, &task->are_runs_wide, table_of,
                          &spans, table_of, &placements, table_of, &ranges, table_of, &ops, memory_of, &task->kept,
                          &task->are_class_ids, &fill, memory_of, &task->out))
        return 0;
    task->count = spans.bytes / sizeof(MaskSpan), task->fill = fill;
    if (number < 0 || number >= path_count || (size_t)placements.bytes != task->count * sizeof(Placement) ||
        (size_t)ranges.bytes != task->count * sizeof(OpRange))
        return refuse("there is no such path, or the arrays differ in length");
    *path = paths[number], task->spans = (const MaskSpan *)spans.start, task->placements = (const Placement *)placements.start;
    task->program.ops = (const Op *)ops.start, task->program.op_count = ops.bytes / sizeof(Op);
    task->program.ranges = (const OpRange *)ranges.start;
    return 1;
}

static PyObject *py_draw_masks(PyObject *module, PyObject *args) {
    PyObject *capsule, *arguments;
    const Path *path;
    MaskTask task;
    Fault fault;
    Status status;
    (void)module;
    if (!PyArg_ParseTuple(args, "OO!", &capsule, &PyTuple_Type, &arguments) || !parse_mask_task(arguments, &path, &task)) return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, "scratch");
    if (!scratch) return NULL;
    Py_BEGIN_ALLOW_THREADS
    watch_mappings();
    status = run_mask_task(path, &task, scratch, &fault);
    Py_END_ALLOW_THREADS
    return result_of(status, &fault);
}

static PyObject *py_move_rows(PyObject *module, PyObject *args) {
    Memory placements, ranges, ops, rows, images;
    int shape, fits;
    (void)module;
    if (!PyArg_ParseTuple(args, "(O&O&O&)iO&O&", table_of, &placements, table_of, &ranges, table_of, &ops, &shape, table_of,
                          &rows, table_of, &images))
        return NULL;
    size_t image_count = ranges.bytes / sizeof(OpRange), count = images.bytes / sizeof(int64_t);
    if ((size_t)placements.bytes != image_count * sizeof(Placement)) return refuse("the arrays differ in length"), NULL;
    MoveTask task = {{.ops = (const Op *)ops.start, .op_count = ops.bytes / sizeof(Op), .ranges = (const OpRange *)ranges.start},
                     (const Placement *)placements.start, image_count, (Shape)shape, (double *)rows.start,
                     (const int64_t *)images.start, count, count ? rows.bytes / sizeof(double) / count : 0};
    PyThreadState *saved = let_go_for((int64_t)count);
    fits = !count || move_rows(&task);
    if (saved) PyEval_RestoreThread(saved);
    return fits ? Py_BuildValue("") : (refuse("a row does not fit its program"), NULL);
}

static PyObject *py_compress_compact(PyObject *module, PyObject *args) {
    PyObject *capsule;
    Memory pixels, out;
    int path, height, width, channels;
    (void)module;
    if (!PyArg_ParseTuple(args, "OiO&(iii)O&", &capsule, &path, memory_of, &pixels, &height, &width, &channels,
                          memory_of, &out))
        return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, "scratch");
    if (!scratch) return NULL;
    if (path < 0 || path >= path_count || height < 1 || height > MAX_SIDE || width < 1 || width > MAX_SIDE ||
        (channels != 1 && channels != 3))
        return refuse("there is no such path or shape"), NULL;
    Layout layout = layout_of(height, width, channels);
    if (pixels.bytes != (int64_t)height * width * channels || (size_t)out.bytes != compact_bytes(&layout))
        return refuse("the arrays don't fit the shape"), NULL;
    int64_t error;
    Py_BEGIN_ALLOW_THREADS
    error = paths[path]->compress_compact(pixels.start, height, width, channels, scratch, (uint8_t *)out.start);
    scratch_free(scratch, KEPT_SLOT_BYTES);
    Py_END_ALLOW_THREADS
    return error < 0 ? PyErr_NoMemory() : PyLong_FromLongLong(error);
}

static PyObject *py_random_bits(PyObject *module, PyObject *args) {
    unsigned long long key;
    Memory counters, out;
    (void)module;
    if (!PyArg_ParseTuple(args, "KO&O&", &key, table_of, &counters, table_of, &out)) return NULL;
    if (out.bytes != counters.bytes) return refuse("the arrays differ in length"), NULL;
    PyThreadState *saved = let_go_for(out.bytes / 8);
    for (int64_t at = 0; at < out.bytes / 8; at++)
        ((uint64_t *)out.start)[at] = random_bits(key, ((const int64_t *)counters.start)[at]);
    if (saved) PyEval_RestoreThread(saved);
    return Py_BuildValue("");
}

static PyObject *py_uniform(PyObject *module, PyObject *args) {
    unsigned long long key;
    Memory counters, out;
    Span span;
    (void)module;
    if (!PyArg_ParseTuple(args, "KO&ddO&", &key, table_of, &counters, &span.low, &span.high, table_of, &out)) return NULL;
    if (out.bytes != counters.bytes) return refuse("the arrays differ in length"), NULL;
    PyThreadState *saved = let_go_for(out.bytes / 8);
    for (int64_t at = 0; at < out.bytes / 8; at++)
        ((double *)out.start)[at] = uniform_in(span, key, ((const int64_t *)counters.start)[at]);
    if (saved) PyEval_RestoreThread(saved);
    return Py_BuildValue("");
}

/* Each column is one float, or a float64 array with a number for each place. They are an op's members, in their order. */
static PyObject *py_write_ops(PyObject *module, PyObject *args) {
    enum { MEMBERS = 4 + OP_VALUES };
    PyObject *given;
    Memory ops, places, column;
    const double *columns[MEMBERS];
    double numbers[MEMBERS];
    size_t steps[MEMBERS];
    (void)module;
    if (!PyArg_ParseTuple(args, "O&O&O!", table_of, &ops, table_of, &places, &PyTuple_Type, &given)) return NULL;
    for (int at = 0; at < MEMBERS; at++) {
        PyObject *each = PyTuple_GetItem(given, at);
        if (!each || ((steps[at] = !PyFloat_Check(each)) && !table_of(each, &column))) return NULL;
        if (steps[at] && column.bytes != places.bytes) return refuse("the arrays differ in length"), NULL;
        numbers[at] = steps[at] ? 0 : PyFloat_AsDouble(each);
        columns[at] = steps[at] ? (const double *)column.start : numbers + at;
    }
    size_t count = places.bytes / 8, row = 0;
    PyThreadState *saved = let_go_for(8 * count);
    for (; row < count && ((const uint64_t *)places.start)[row] < ops.bytes / sizeof(Op); row++) {
        Op *op = (Op *)ops.start + ((const uint64_t *)places.start)[row];
        int32_t *members[] = {&op->code, &op->mode, &op->height, &op->width};
        for (int at = 0; at < 4; at++) *members[at] = (int32_t)columns[at][row * steps[at]];
        for (int at = 4; at < MEMBERS; at++) op->values[at - 4] = columns[at][row * steps[at]];
    }
    if (saved) PyEval_RestoreThread(saved);
    return row == count ? Py_BuildValue("") : (refuse("a place lies outside the ops"), NULL);
}

static PyObject *py_resized_crop_boxes(PyObject *module, PyObject *args) {
    unsigned long long key;
    Memory heights, widths, positions, out;
    Span scale, ratio;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&O&KO&(dd)(dd)O&", table_of, &heights, table_of, &widths, &key, table_of, &positions,
                          &scale.low, &scale.high, &ratio.low, &ratio.high, table_of, &out))
        return NULL;
    if (heights.bytes != positions.bytes || widths.bytes != positions.bytes || out.bytes != 4 * positions.bytes)
        return refuse("the arrays differ in length"), NULL;
    Span log_ratio = {log(ratio.low), log(ratio.high)};
    Py_BEGIN_ALLOW_THREADS
    for (int64_t at = 0; at < positions.bytes / 8; at++)
        ((Box *)out.start)[at] = resized_crop_box(((const int64_t *)heights.start)[at], ((const int64_t *)widths.start)[at],
                                                  key, ((const int64_t *)positions.start)[at], scale, ratio, log_ratio);
    Py_END_ALLOW_THREADS
    return Py_BuildValue("");
}

static PyObject *py_iou_crop_boxes(PyObject *module, PyObject *args) {
    unsigned long long key;
    Memory sizes, positions, objects, ends, overlaps, out;
    IouCrop crop;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&KO&O&O&(dd)(dd)O&iO&", table_of, &sizes, &key, table_of, &positions, table_of, &objects,
                          table_of, &ends, &crop.scale.low, &crop.scale.high, &crop.ratio.low, &crop.ratio.high, table_of,
                          &overlaps, &crop.trials, table_of, &out))
        return NULL;
    const int64_t *sides = (const int64_t *)sizes.start, *edges = (const int64_t *)ends.start, count = positions.bytes / 8;
    int fits = sizes.bytes == 16 * count && ends.bytes == 8 * (count + 1) && out.bytes == 32 * count && overlaps.bytes >= 8;
    for (int64_t at = 0; fits && at < count; at++)
        fits = edges[at] >= 0 && edges[at] <= edges[at + 1] && edges[at + 1] <= objects.bytes / 32;
    if (!fits) return refuse("the arrays differ in length"), NULL;
    crop.overlaps = (const double *)overlaps.start, crop.overlap_count = overlaps.bytes / 8;
    Py_BEGIN_ALLOW_THREADS
    for (int64_t at = 0; at < count; at++)
        ((Box *)out.start)[at] = iou_crop_box(&crop, sides[2 * at], sides[2 * at + 1], (const double *)objects.start + 4 * edges[at],
                                              edges[at + 1] - edges[at], random_bits(key, ((const int64_t *)positions.start)[at]));
    Py_END_ALLOW_THREADS
    return Py_BuildValue("");
}

/* Whether these are so many paths, each with a zero after it. */
static int are_paths(Memory paths, int64_t count) {
    for (int64_t at = 0; at < paths.bytes; at++) count -= !paths.start[at];
    return !count || refuse("the arrays differ in length");
}

static PyObject *py_read_files(PyObject *module, PyObject *args) {
    Memory names, room, sizes;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&O&O&", memory_of, &names, memory_of, &room, table_of, &sizes) || !are_paths(names, sizes.bytes / 8))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    const char *path = (const char *)names.start;
    for (int64_t at = 0, used = 0; at < sizes.bytes / 8; at++, path += strlen(path) + 1) {
        int64_t bytes = ((int64_t *)sizes.start)[at] = read_file(path, (uint8_t *)room.start + used, room.bytes - used);
        used += bytes < 0 ? 0 : bytes;
    }
    Py_END_ALLOW_THREADS
    return Py_BuildValue("");
}

static PyObject *py_stamp_files(PyObject *module, PyObject *args) {
    Memory names, out;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&O&", memory_of, &names, table_of, &out) || !are_paths(names, out.bytes / sizeof(FileStamp)))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    const char *path = (const char *)names.start;
    for (size_t at = 0; at < out.bytes / sizeof(FileStamp); at++, path += strlen(path) + 1)
        ((FileStamp *)out.start)[at] = stamp_of(path);
    Py_END_ALLOW_THREADS
    return Py_BuildValue("");
}

static PyObject *py_disk_reads(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyLong_FromLong(disk_reads());
}

static PyObject *py_watch_mappings(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    watch_mappings();
    return Py_BuildValue("");
}

#ifndef _WIN32
static void destroy_mapping(PyObject *capsule) {
    unmap_file(PyCapsule_GetPointer(capsule, "mapping"));
    Py_DecRef(PyCapsule_GetContext(capsule));
}

static PyObject *py_map_file(PyObject *module, PyObject *args) {
    PyObject *fault_array;
    Memory fault;
    Py_ssize_t bytes, number;
    int descriptor;
    (void)module;
    if (!PyArg_ParseTuple(args, "inOn", &descriptor, &bytes, &fault_array, &number) || !table_of(fault_array, &fault))
        return NULL;
    if (fault.bytes != sizeof(int64_t)) return refuse("the fault needs one int64"), NULL;
    Mapping *mapping = map_file(descriptor, (size_t)bytes, (volatile int64_t *)fault.start, number);
    if (!mapping) return PyErr_SetFromErrno(PyExc_OSError);
    PyObject *capsule = capsule_of(mapping, "mapping", destroy_mapping, fault_array);
    if (!capsule) return unmap_file(mapping), NULL;
    return Py_BuildValue("(KN)", (unsigned long long)(uintptr_t)mapping->start, capsule);
}
#endif

static PyObject *py_paths(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    PyObject *names = PyTuple_New(path_count);
    for (int at = 0; names && at < path_count; at++) {
        PyObject *name = PyUnicode_FromString(paths[at]->name);
        if (!name || PyTuple_SetItem(names, at, name) < 0) Py_CLEAR(names);
    }
    return names;
}

static PyMethodDef methods[] = {
    {"paths", py_paths, METH_NOARGS, "The names of the paths that this CPU can run, fastest last."},
    {"scratch", py_scratch, METH_NOARGS, "Working memory for one thread."},
    {"buffers", py_buffers, METH_VARARGS, "A table of arrays, each with its decoder."},
    {"render", py_render, METH_VARARGS, "Run one task. Gives the row and the cause of a damaged sample, or None."},
    {"inbox", py_inbox, METH_NOARGS, "The queue of a pool of threads."},
    {"put", py_put, METH_VARARGS, "Leave an object for one of the threads."},
    {"start", py_start, METH_VARARGS, "Leave a task for the threads, and give its job."},
    {"start_masks", py_start_masks, METH_VARARGS, "The same for masks, as one part."},
    {"serve", py_serve, METH_VARARGS, "Work on jobs until there is an object to give, or nothing has come for a time."},
    {"wait", py_wait, METH_VARARGS, "Wait for a job for some time. Gives None if it has not ended."},
    {"close", py_close, METH_VARARGS, "Send the threads away."},
    {"draw_masks", py_draw_masks, METH_VARARGS, "Draw masks from their runs. Gives what render does."},
    {"move_rows", py_move_rows, METH_VARARGS, "Take boxes or points through their images' programs, in place."},
    {"compress_compact", py_compress_compact, METH_VARARGS, "Write an image's compact bytes. Gives the squared error."},
    {"read_ahead", py_read_ahead, METH_VARARGS, "Ask the system to start reading ranges of mapped files."},
    {"random_bits", py_random_bits, METH_VARARGS, "Write 64 random bits for each counter."},
    {"uniform", py_uniform, METH_VARARGS, "Write a number between two others for each counter."},
    {"write_ops", py_write_ops, METH_VARARGS, "Write an op at each of some places, from columns."},
    {"resized_crop_boxes", py_resized_crop_boxes, METH_VARARGS, "Write RandomResizedCrop's box for each image."},
    {"iou_crop_boxes", py_iou_crop_boxes, METH_VARARGS, "Write RandomIoUCrop's box for each image."},
    {"read_files", py_read_files, METH_VARARGS, "Read whole files, one after another, and write each one's size."},
    {"stamp_files", py_stamp_files, METH_VARARGS, "Write each file's size and its two times."},
    {"disk_reads", py_disk_reads, METH_NOARGS, "A count that grows when this thread reads from a disk."},
    {"watch_mappings", py_watch_mappings, METH_NOARGS, "Take SIGBUS back, if another library has claimed it."},
#ifndef _WIN32
    {"map_file", py_map_file, METH_VARARGS, "Map a file. Gives its address, and the object that keeps it mapped."},
#endif
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__native(void) {
    const Path *known[] = {&portable_path, avx2_path(), avx512_path(), neon_path()};
    path_count = 0;
    for (size_t at = 0; at < sizeof known / sizeof *known; at++)
        if (known[at]) paths[path_count++] = known[at];
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED); /* the list of mappings has a lock of its own */
#endif
    return module;
}
