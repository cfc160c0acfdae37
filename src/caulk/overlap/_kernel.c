/* The compiled twin of plain_kernel.py, which says what each function returns. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "_search.h"

enum { UNKNOWN, OTHER, MARK, LETTER };

/* Filled as characters turn up, from the running Python's own Unicode tables. */
static uint8_t classes[0x110000];
static char lowered[128];
static uint32_t weights[128];
static PyObject *unicodedata;

static int
class_of(Py_UCS4 c)
{
    if (classes[c])
        return classes[c];
    PyObject *category = PyObject_CallMethod(unicodedata, "category", "C", (int)c);
    const char *name = category ? PyUnicode_AsUTF8(category) : NULL;
    if (name)
        classes[c] = *name == 'L' || *name == 'N' ? LETTER : *name == 'M' ? MARK : OTHER;
    Py_XDECREF(category);
    return classes[c];
}

static PyObject *
ascii_words(const Py_UCS1 *text, Py_ssize_t length, char *restrict out)
{
    Py_ssize_t end = 0;
    int in_word = 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        char c = lowered[text[i]];
        int is_letter = c != ' ';
        out[end] = c;
        end += is_letter | in_word;
        in_word = is_letter;
    }
    end -= end && !in_word;
    PyObject *result = PyUnicode_New(end, 127);
    if (result && end)
        memcpy(PyUnicode_1BYTE_DATA(result), out, end);
    return result;
}

/* NFKC. Composing is its slow half, and in two steps it is skipped if nothing can combine, as in
   Chinese with its wide commas. */
static PyObject *
compose(PyObject *text)
{
    PyObject *is_done = PyObject_CallMethod(unicodedata, "is_normalized", "sO", "NFKC", text);
    PyObject *result = is_done ? Py_NewRef(text) : NULL;
    if (is_done == Py_False) {
        Py_SETREF(result, PyObject_CallMethod(unicodedata, "normalize", "sO", "NFKD", result));
        if (result)
            Py_SETREF(result, PyObject_CallMethod(unicodedata, "normalize", "sO", "NFC", result));
    }
    Py_XDECREF(is_done);
    return result;
}

static PyObject *
wide_words(PyObject *written)
{
    PyObject *composed = compose(written);
    PyObject *text =
        composed ? PyObject_CallMethod((PyObject *)&PyUnicode_Type, "casefold", "O", composed) : NULL;
    Py_XDECREF(composed);
    if (!text)
        return NULL;
    Py_ssize_t end = 0, length = PyUnicode_GET_LENGTH(text);
    Py_UCS4 *out = PyMem_New(Py_UCS4, length + 1);
    int in_word = 0, has_letter = 0, kind = PyUnicode_KIND(text);
    int class = out ? OTHER : UNKNOWN;
    const void *data = PyUnicode_DATA(text);
    for (Py_ssize_t i = 0; class != UNKNOWN && i < length; i++) {
        Py_UCS4 c = PyUnicode_READ(kind, data, i);
        class = class_of(c);
        out[end] = class == OTHER ? ' ' : c;
        end += class != OTHER || in_word;
        in_word = class != OTHER;
        has_letter |= class == LETTER;
    }
    PyObject *result = out ? NULL : PyErr_NoMemory();
    if (class != UNKNOWN)
        result = PyUnicode_FromKindAndData(4, out, has_letter ? end - !in_word : 0);
    PyMem_Free(out);
    Py_DECREF(text);
    return result;
}

/* A tuple of our own keeps the strings alive and in place while the lock is released. */
static PyObject *
hold_strings(PyObject *sequence, Py_ssize_t *longest)
{
    PyObject *held = PySequence_Tuple(sequence);
    *longest = 0;
    for (Py_ssize_t i = 0; held && i < PyTuple_GET_SIZE(held); i++) {
        Py_ssize_t length = PyUnicode_GetLength(PyTuple_GET_ITEM(held, i));
        if (length < 0)
            Py_CLEAR(held);
        *longest = Py_MAX(*longest, length);
    }
    return held;
}

static PyObject *
words(PyObject *module, PyObject *texts)
{
    Py_ssize_t longest;
    PyObject *held = hold_strings(texts, &longest);
    if (!held)
        return NULL;
    char *out = PyMem_Malloc(longest + 1);
    PyObject *result = out ? PyList_New(PyTuple_GET_SIZE(held)) : PyErr_NoMemory();
    for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(held); i++) {
        PyObject *text = PyTuple_GET_ITEM(held, i);
        PyObject *joined =
            PyUnicode_IS_ASCII(text)
                ? ascii_words(PyUnicode_1BYTE_DATA(text), PyUnicode_GET_LENGTH(text), out)
                : wide_words(text);
        if (joined)
            PyList_SET_ITEM(result, i, joined);
        else
            Py_CLEAR(result);
    }
    PyMem_Free(out);
    Py_DECREF(held);
    return result;
}

static PyObject *
letter_sums(PyObject *module, PyObject *texts)
{
    Py_ssize_t longest;
    PyObject *held = hold_strings(texts, &longest);
    PyObject *result = held ? PyBytes_FromStringAndSize(NULL, 4 * PyTuple_GET_SIZE(held)) : NULL;
    for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(held); i++) {
        PyObject *text = PyTuple_GET_ITEM(held, i);
        const Py_UCS1 *chars = PyUnicode_DATA(text);
        Py_ssize_t length = PyUnicode_IS_ASCII(text) ? PyUnicode_GET_LENGTH(text) : 0;
        uint32_t sum = 0;
        for (Py_ssize_t at = 0; at < length; at++)
            sum += weights[chars[at]];
        memcpy(PyBytes_AS_STRING(result) + 4 * i, &sum, 4);
    }
    Py_XDECREF(held);
    return result;
}

static Text
view(PyObject *text)
{
    return (Text){PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text), PyUnicode_KIND(text)};
}

/* The caller frees the views and releases `*held`. */
static Text *
views_of(PyObject *sequence, PyObject **held)
{
    Py_ssize_t longest;
    if (!(*held = hold_strings(sequence, &longest)))
        return NULL;
    Text *texts = PyMem_New(Text, PyTuple_GET_SIZE(*held) + 1);
    if (!texts) {
        Py_CLEAR(*held);
        PyErr_NoMemory();
        return NULL;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(*held); i++)
        texts[i] = view(PyTuple_GET_ITEM(*held, i));
    return texts;
}

static PyObject *
without(PyObject *module, PyObject *args)
{
    PyObject *sequence, *windows;
    Py_ssize_t longest;
    if (!PyArg_ParseTuple(args, "OU", &sequence, &windows))
        return NULL;
    PyObject *held = hold_strings(sequence, &longest);
    if (!held)
        return NULL;
    Wide wide = {0};
    Windows *set = widen(&wide, view(windows)) ? windows_new(wide.chars, wide.length) : NULL;
    uint32_t *out = PyMem_New(uint32_t, longest + 1);
    PyObject *result = set && out ? PyList_New(PyTuple_GET_SIZE(held)) : PyErr_NoMemory();
    for (Py_ssize_t i = 0; result && i < PyTuple_GET_SIZE(held); i++) {
        PyObject *text = PyTuple_GET_ITEM(held, i), *rest;
        size_t length = PyUnicode_GET_LENGTH(text);
        if (widen(&wide, view(text))) {
            size_t left = without_windows(set, wide.chars, length, out);
            rest = left == length ? Py_NewRef(text) : PyUnicode_FromKindAndData(4, out, left);
        } else
            rest = PyErr_NoMemory();
        if (rest)
            PyList_SET_ITEM(result, i, rest);
        else
            Py_CLEAR(result);
    }
    PyMem_Free(out);
    free(set);
    free(wide.chars);
    Py_DECREF(held);
    return result;
}

static PyObject *
rows_sharing(PyObject *module, PyObject *args)
{
    Py_buffer in[7];
    if (!PyArg_ParseTuple(args, "y*y*y*y*y*y*y*", in, in + 1, in + 2, in + 3, in + 4, in + 5, in + 6))
        return NULL;
    Segment segment = {in[0].buf, in[2].buf, in[1].buf, in[0].len / 4 - 1, in[2].len / 4, in[1].len / 2};
    Queries queries = {in[3].buf, in[4].buf, in[5].buf, in[6].buf, in[3].len / 4,
                       Py_MIN(in[4].len, Py_MIN(in[5].len, in[6].len)) / 4};
    PyObject *found = PyBytes_FromStringAndSize(NULL, segment.rows);
    if (found) {
        int outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = segment_rows(segment, queries, (uint8_t *)PyBytes_AS_STRING(found));
        Py_END_ALLOW_THREADS
        if (outcome < 1) {
            Py_CLEAR(found);
            PyErr_SetString(outcome ? PyExc_MemoryError : PyExc_ValueError, "cannot read the postings");
        }
    }
    for (int i = 0; i < 7; i++)
        PyBuffer_Release(in + i);
    return found;
}

typedef struct {
    PyObject_HEAD
    void *index;
    Search *search;
    void (*release)(void *);
} Searcher;

static void
Searcher_dealloc(PyObject *self)
{
    ((Searcher *)self)->release(((Searcher *)self)->index);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *
Searcher_search(PyObject *object, PyObject *args)
{
    Searcher *self = (Searcher *)object;
    PyObject *sequence, *held;
    Py_ssize_t start, limit;
    if (!PyArg_ParseTuple(args, "Onn", &sequence, &start, &limit))
        return NULL;
    if (start < 0 || limit < 1) {
        PyErr_SetString(PyExc_ValueError, "start cannot be negative, and limit must be positive");
        return NULL;
    }
    Text *texts = views_of(sequence, &held);
    if (!texts)
        return NULL;
    size_t next = start, count = PyTuple_GET_SIZE(held);
    Hits hits = {0};
    int ok;
    Py_BEGIN_ALLOW_THREADS
    ok = self->search(self->index, texts, count, &next, limit, &hits);
    Py_END_ALLOW_THREADS
    PyObject *result = ok ? Py_BuildValue("y#n", hits.count ? (const char *)hits.items : "",
                                          (Py_ssize_t)(hits.count * sizeof(Hit)), (Py_ssize_t)next)
                          : PyErr_NoMemory();
    free(hits.items);
    PyMem_Free(texts);
    Py_DECREF(held);
    return result;
}

static PyMethodDef searcher_methods[] = {{"search", Searcher_search, METH_VARARGS, NULL}, {NULL}};

static PyTypeObject SearcherType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "caulk.overlap._kernel.Searcher",
    .tp_basicsize = sizeof(Searcher),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = Searcher_dealloc,
    .tp_methods = searcher_methods,
};

static PyObject *
searcher(PyObject *args, const char *format, Build *build, Search *search, void (*release)(void *))
{
    PyObject *sequence, *held;
    double threshold = 0;
    if (!PyArg_ParseTuple(args, format, &sequence, &threshold))
        return NULL;
    if (PyTuple_GET_SIZE(args) > 1 && !(threshold > 0 && threshold <= 1)) {
        PyErr_SetString(PyExc_ValueError, "the threshold must be in (0, 1]");
        return NULL;
    }
    Text *texts = views_of(sequence, &held);
    if (!texts)
        return NULL;
    size_t count = PyTuple_GET_SIZE(held);
    void *index;
    Py_BEGIN_ALLOW_THREADS
    index = build(texts, count, threshold);
    Py_END_ALLOW_THREADS
    PyMem_Free(texts);
    Py_DECREF(held);
    Searcher *self = index ? PyObject_New(Searcher, &SearcherType) : (void *)PyErr_NoMemory();
    if (self)
        self->index = index, self->search = search, self->release = release;
    else
        release(index);
    return (PyObject *)self;
}

static PyObject *
near_copies(PyObject *module, PyObject *args)
{
    return searcher(args, "Od", index_new, index_near, index_free);
}

static PyObject *
whole_inside(PyObject *module, PyObject *args)
{
    return searcher(args, "O", finder_new, finder_inside, finder_free);
}

static PyObject *
edited_inside(PyObject *module, PyObject *args)
{
    return searcher(args, "Od", finder_new, finder_inside, finder_free);
}

static PyMethodDef methods[] = {
    {"words", words, METH_O, NULL},
    {"letter_sums", letter_sums, METH_O, NULL},
    {"without", without, METH_VARARGS, NULL},
    {"rows_sharing", rows_sharing, METH_VARARGS, NULL},
    {"NearCopies", near_copies, METH_VARARGS, NULL},
    {"WholeInside", whole_inside, METH_VARARGS, NULL},
    {"EditedInside", edited_inside, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "caulk.overlap._kernel", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC
PyInit__kernel(void)
{
    for (int c = 0; c < 128; c++) {
        lowered[c] = Py_ISALNUM(c) ? Py_TOLOWER(c) : ' ';
        uint64_t mixed = lowered[c] == ' ' ? 0 : lowered[c] * 0x9E3779B97F4A7C15u;
        weights[c] = (uint32_t)((mixed ^ mixed >> 29) * 0xD6E8FEB86659FD93u >> 32);
    }
    unicodedata = PyImport_ImportModule("unicodedata");
    PyObject *module = unicodedata ? PyModule_Create(&definition) : NULL;
    if (module && (PyType_Ready(&SearcherType) < 0
                   || PyModule_AddStringConstant(module, "NAME", "c") < 0))
        Py_CLEAR(module);
    return module;
}
