/* From Python's values to a Task, and the ways back into Python that a task may take. */
#include "module.h"

#include "files.h"

typedef struct {
    size_t count;
    Buffer each[];
} Buffers;

static void destroy_buffers(PyObject *capsule) {
    free(PyCapsule_GetPointer(capsule, "buffers"));
    Py_DecRef(PyCapsule_GetContext(capsule));
}

/* For a store that C can't decode here. `function` gets the bytes and the shape, and gives pixels or what is wrong. */
static Status decode_in_python(const Path *path, const void *function, const Encoded *encoded, Region wanted,
                               Scratch *scratch, Image *image, char *message) {
    (void)path, (void)wanted;
    size_t stride = (size_t)encoded->width * encoded->channels, bytes = stride * encoded->height;
    uint8_t *pixels = scratch_get(scratch, DECODED, bytes);
    if (!pixels) return NO_MEMORY;
    *image = (Image){pixels, stride, 0, 0, 0};
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *data = PyBytes_FromStringAndSize((const char *)encoded->data, (Py_ssize_t)encoded->bytes), *result = NULL;
    if (data) result = PyObject_CallFunction((PyObject *)function, "O(iii)", data, encoded->height, encoded->width, encoded->channels);
    Status status = RAISED;
    Memory found;
    const char *cause;
    if (result && PyUnicode_Check(result)) {
        if (PyArg_Parse(result, "s", &cause)) snprintf(message, MESSAGE_BYTES, "%s", cause), status = DAMAGED;
    } else if (result && memory_of(result, &found) && ((size_t)found.bytes == bytes || refuse("a decoder gave another size"))) {
        memcpy(pixels, found.start, bytes), status = DONE;
    }
    Py_DecRef(data), Py_DecRef(result);
    PyGILState_Release(state);
    return status;
}

static const Decoder python_decoder = {"python", 0, decode_in_python};

static int parse_buffer(PyObject *pair, Buffer *buffer) {
    PyObject *decoder;
    const char *name;
    Memory library;
    if (!PyArg_ParseTuple(pair, "O&O", memory_of, &buffer->memory, &decoder)) return 0;
    if (decoder == Py_None) return 1;
    if (PyCallable_Check(decoder)) return buffer->decoder = &python_decoder, buffer->library = decoder, 1;
    if (!PyArg_ParseTuple(decoder, "sO&", &name, table_of, &library)) return 0;
    buffer->decoder = find_decoder(name), buffer->library = library.start;
    return (buffer->decoder && buffer->decoder->library_bytes == (size_t)library.bytes) || refuse("there is no such decoder");
}

PyObject *py_buffers(PyObject *module, PyObject *args) {
    PyObject *pairs;
    (void)module;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &pairs)) return NULL;
    Buffers *buffers = allocate(PyTuple_Size(pairs), sizeof(Buffer)); /* its one spare element holds the count */
    int ok = buffers != NULL;
    for (Py_ssize_t at = 0; ok && at < PyTuple_Size(pairs); at++)
        ok = parse_buffer(PyTuple_GetItem(pairs, at), &buffers->each[buffers->count++]);
    PyObject *capsule = ok ? capsule_of(buffers, "buffers", destroy_buffers, pairs) : NULL;
    if (!capsule) free(buffers);
    return capsule;
}

/* A converter for "O&": the buffers of a Task. */
static int buffers_of(PyObject *capsule, void *task) {
    Buffers *buffers = PyCapsule_GetPointer(capsule, "buffers");
    if (buffers) ((Task *)task)->buffers = buffers->each, ((Task *)task)->buffer_count = buffers->count;
    return buffers != NULL;
}

/* A converter for "O&": the locations of a Task. */
static int locations_of(PyObject *array, void *task) {
    Memory table;
    if (!table_of(array, &table)) return 0;
    ((Task *)task)->locations = (const Location *)table.start, ((Task *)task)->count = table.bytes / sizeof(Location);
    return 1;
}

/* A converter for "O&": an OutputFormat's `for_native`. */
#define SIXTEEN_ONES 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1

static int format_of(PyObject *values, void *format) {
    Canvas *canvas = format;
    Memory scaling;
    static const float zeros[MAX_CHANNELS];
    static const float ones[MAX_CHANNELS] = {SIXTEEN_ONES, SIXTEEN_ONES, SIXTEEN_ONES, SIXTEEN_ONES};
    int source_type, type;
    if (!PyArg_ParseTuple(values, "O&iippp(ff)i", table_of, &scaling, &source_type, &type, &canvas->planar, &canvas->clip,
                          &canvas->stream, &canvas->black, &canvas->white, &canvas->nodata))
        return 0;
    int64_t channels = scaling.bytes / (2 * sizeof(float));
    if (channels < 1 || channels > MAX_CHANNELS || (unsigned)source_type > INT16 || source_type == BFLOAT16 ||
        (unsigned)type > BFLOAT16 || (source_type != UINT8 && type == UINT8))
        return refuse("there is no such format");
    canvas->source_type = (Type)source_type, canvas->type = (Type)type, canvas->channels = (int)channels;
    canvas->is_of_bands = 0, canvas->interpolation = BILINEAR;
    set_scaling(canvas, (const float *)scaling.start, (const float *)scaling.start + channels);
    if (type == UINT8 && is_of_bands(canvas)) set_scaling(canvas, ones, zeros); /* they pass through floats as levels */
    return 1;
}

/* A PythonCall. The function gets the op and the tile's planes as bytes, with the tile's size, and gives the new planes. */
static int call_python(void *function, const Op *op, const Tile *from, const Tile *to) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *given = PyBytes_FromStringAndSize((const char *)from->planes, from->channels * pixel_count(from));
    PyObject *op_bytes = given ? PyBytes_FromStringAndSize((const char *)op, sizeof *op) : NULL;
    PyObject *result = NULL;
    if (op_bytes) result = PyObject_CallFunction(function, "OO(ii)", op_bytes, given, from->height, from->width);
    Memory planes;
    int ok = result && memory_of(result, &planes) &&
             ((size_t)planes.bytes == to->channels * pixel_count(to) || refuse("a called op gave another size"));
    if (ok) memcpy(to->planes, planes.start, planes.bytes);
    Py_DecRef(given), Py_DecRef(op_bytes), Py_DecRef(result);
    PyGILState_Release(state);
    return ok;
}

/* The last member of what a View's `for_native` gives. */
static int parse_program(PyObject *values, size_t count, Program *program) {
    Memory ops, ranges, mixes = {NULL, 0}, noise = {NULL, 0};
    PyObject *mix_table, *noise_table, *function;
    if (!PyArg_ParseTuple(values, "O&O&OOO", table_of, &ops, table_of, &ranges, &mix_table, &noise_table, &function) ||
        (mix_table != Py_None && !table_of(mix_table, &mixes)) || (noise_table != Py_None && !table_of(noise_table, &noise)))
        return 0;
    int is_shared = ranges.bytes == sizeof(OpRange);
    if ((!is_shared && (size_t)ranges.bytes != count * sizeof(OpRange)) ||
        (mixes.start && (size_t)mixes.bytes != count * sizeof(Mix)) ||
        (noise.start && noise.bytes != NOISE_VALUES * sizeof(float)))
        return refuse("the arrays differ in length");
    *program = (Program){(const Op *)ops.start, ops.bytes / sizeof(Op), (const OpRange *)ranges.start,
                         (const Mix *)mixes.start, (const float *)noise.start,
                         function == Py_None ? NULL : call_python, function, is_shared};
    return 1;
}

static int parse_view(PyObject *values, PyObject *arrays, size_t count, View *view) {
    PyObject *program;
    Memory placements, *outputs;
    if (!PyArg_ParseTuple(values, "O&(ii)O!|O&O&", table_of, &placements, &view->height, &view->width, &PyTuple_Type, &program,
                          table_of, &view->partners, memory_of, &view->stencils) ||
        !parse_program(program, count, &view->program))
        return 0;
    view->placements = (const Placement *)placements.start;
    view->is_shared = placements.bytes == sizeof(Placement);
    if (!view->is_shared && (size_t)placements.bytes != count * sizeof(Placement)) return refuse("the arrays differ in length");
    if (!PyTuple_Check(arrays)) return refuse("a view's outputs are no tuple");
    view->output_count = PyTuple_Size(arrays);
    if (!(view->outputs = outputs = allocate(view->output_count, sizeof(Memory)))) return 0;
    for (size_t at = 0; at < view->output_count; at++)
        if (!memory_of(PyTuple_GetItem(arrays, at), &outputs[at])) return 0;
    return 1;
}

int parse_task(PyObject *arguments, const Path **path, Task *task) {
    PyObject *views, *outputs;
    View *parsed;
    int number;
    task->views = NULL;
    if (!PyArg_ParseTuple(arguments, "iO&O&O!O!O&", &number, buffers_of, task, locations_of, task, &PyTuple_Type, &views,
                          &PyTuple_Type, &outputs, format_of, &task->format))
        return 0;
    task->view_count = PyTuple_Size(views);
    if (number < 0 || number >= path_count || !task->view_count || PyTuple_Size(outputs) != PyTuple_Size(views))
        return refuse("there is no such path, or no view");
    *path = paths[number];
    if (!(task->views = parsed = allocate(task->view_count, sizeof(View)))) return 0;
    for (size_t at = 0; at < task->view_count; at++)
        if (!parse_view(PyTuple_GetItem(views, at), PyTuple_GetItem(outputs, at), task->count, &parsed[at])) return 0;
    return 1;
}

void free_task(Task *task) {
    for (size_t at = 0; task->views && at < task->view_count; at++) free((void *)task->views[at].outputs);
    free((void *)task->views);
    task->views = NULL;
}

PyObject *py_render(PyObject *module, PyObject *args) {
    PyObject *capsule, *arguments, *result = NULL;
    const Path *path;
    Task task;
    Fault fault;
    Status status;
    (void)module;
    if (!PyArg_ParseTuple(args, "OO!", &capsule, &PyTuple_Type, &arguments)) return NULL;
    Scratch *scratch = PyCapsule_GetPointer(capsule, "scratch");
    if (!scratch) return NULL;
    if (parse_task(arguments, &path, &task)) {
        Py_BEGIN_ALLOW_THREADS
        watch_mappings();
        if ((status = check_task(&task, &fault)) == DONE) status = run_task(path, &task, 0, task.count, scratch, &fault);
        Py_END_ALLOW_THREADS
        result = result_of(status, &fault);
    }
    free_task(&task);
    return result;
}

PyObject *py_read_ahead(PyObject *module, PyObject *args) {
    Task task;
    (void)module;
    if (!PyArg_ParseTuple(args, "O&O&", buffers_of, &task, locations_of, &task)) return NULL;
    for (size_t at = 0; at < task.count; at++)
        if (!location_fits(&task.locations[at], task.buffers, task.buffer_count))
            return refuse("a range lies outside its source"), NULL;
    Py_BEGIN_ALLOW_THREADS
    for (const Location *each = task.locations; each < task.locations + task.count; each++)
        read_ahead(task.buffers[each->buffer].memory.start + each->first_byte, (size_t)each->bytes);
    Py_END_ALLOW_THREADS
    return Py_BuildValue("");
}
