/* Cuts plain rows of CSV into columns. It stops at the first row that is at all unusual, so the
   csv module decides what a file means and words every error. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define AT(i) PyUnicode_READ_CHAR(text, (i))
#define FIND(c, from, to) PyUnicode_FindChar(text, (c), (from), (to), 1)

static PyObject *two_quotes, *one_quote;

static PyObject *
split(PyObject *module, PyObject *args)
{
    PyObject *text, *first_name, *columns;
    int delimiter, quoted;
    if (!PyArg_ParseTuple(args, "UCpUO!", &text, &delimiter, &quoted, &first_name, &PyTuple_Type,
                          &columns))
        return NULL;
    /* Up to the last line feed, a character follows every cell. */
    Py_ssize_t length = PyUnicode_FindChar(text, '\n', 0, PY_SSIZE_T_MAX, -1) + 1;
    Py_ssize_t width = PyTuple_GET_SIZE(columns), at = 0, line_end = -1, column = 0, rows = 0, used = 0;
    int is_blank = 1;
    while (width && at < length) {
        Py_ssize_t start = at, end;
        int has_quotes = 0;
        if (quoted && AT(at) == '"') {
            for (start = ++at; (at = FIND('"', at, length)) >= 0 && AT(at + 1) == '"'; at += 2)
                has_quotes = 1;
            if (at < 0)
                break;
            end = at++;
        } else {
            line_end = line_end < at ? FIND('\n', at, length) : line_end;
            end = FIND(delimiter, at, line_end);
            at = end = end < 0 ? line_end : end;
        }
        for (Py_ssize_t i = start; is_blank && i < end; i++)
            is_blank = Py_UNICODE_ISSPACE(AT(i));
        int is_last = column == width - 1;
        int may_be_header = column == 0
                            && (AT(start) == 0xFEFF
                                || (end - start == PyUnicode_GET_LENGTH(first_name)
                                    && PyUnicode_Tailmatch(text, first_name, start, end, -1)));
        if (AT(at) != (Py_UCS4)(is_last ? '\n' : delimiter) || may_be_header
            || (is_last && is_blank))
            break;
        PyObject *cells = PyTuple_GET_ITEM(columns, column);
        if (cells != Py_None) {
            PyObject *cell = PyUnicode_Substring(text, start, end);
            if (cell && has_quotes)
                Py_SETREF(cell, PyUnicode_Replace(cell, two_quotes, one_quote, -1));
            int failed = !cell || PyList_Append(cells, cell) < 0;
            Py_XDECREF(cell);
            if (failed)
                return NULL;
        }
        at++, column++;
        if (is_last)
            rows++, used = at, column = 0, is_blank = 1;
    }
    return Py_BuildValue("nn", rows, used);
}

static PyMethodDef methods[] = {
    {"split", split, METH_VARARGS,
     "split(text, delimiter, quoted, first_name, columns)\n\n"
     "Appends cells to the columns that are lists. Gives the number of whole rows and their\n"
     "length; a column may have one more cell. The text must hold no carriage return."},
    {NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "caulk.tables._split", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC
PyInit__split(void)
{
    two_quotes = PyUnicode_FromString("\"\"");
    one_quote = PyUnicode_FromString("\"");
    return two_quotes && one_quote ? PyModule_Create(&definition) : NULL;
}
