"""Losses and their derivatives, a strip of rows at a time."""
from libc.math cimport copysign, fabs
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ogive._kernels.base.common cimport allocate
from ogive._kernels.base.exact_sums cimport N_DIGITS, add_many
from ogive._kernels.base.pool cimport parallel_for
from ogive._kernels.base.simd cimport AVX2, current_tier

cdef extern from "trees/elementary.h" nogil:
    void exp_all "ogive_exp"(double*, Py_ssize_t)
    void log_all "ogive_log"(double*, Py_ssize_t)

cdef extern from "base/twins.h" nogil:
    """
    OGIVE_AVX2_TWIN(ogive_evaluate)
    """
    void evaluate_avx2 "ogive_evaluate_avx2"(void*)

cdef enum:
    STRIP = 256  # rows that each simple loop, which the compiler vectorizes, handles at a time
    FEWEST_TASK_ROWS = 2048
    MOST_TASK_ROWS = 16384

cdef struct Strip:
    double[STRIP] gradients
    double[STRIP] hessians
    double[STRIP] losses

# What to compute for a run of rows. Whatever is NULL is left out.
cdef struct Request:
    Objective objective
    Py_ssize_t n_rows, n_tasks
    const double* scores  # of `output`
    const double* labels
    const double* weights
    int output
    Py_ssize_t n_classes  # unless it is 0, the normalizers are first computed from so many
    Py_ssize_t class_stride  # from one class's scores to the next one's
    double* normalizers
    float* pairs
    int64_t* loss  # an accumulator of exact_sums.pyx; with several tasks, one for each
    double* row_losses  # only with `loss`


def begin_round(Formula formula, const double[:, :] scores, const double[::1] labels,
                const double[::1] weights, double[::1] normalizers, float[:, ::1] pairs,
                int64_t[::1] loss, double shape, double factor, int n_threads,
                double[::1] row_losses=None):
    """Fill softmax's `normalizers`, and `pairs` [rows, 2] with output 0's gradients and hessians.

    `scores` are [outputs, rows]. The rows' weighted losses are added to the accumulator `loss`,
    unless it is None. They are then also written to any `row_losses`.
    """
    cdef Request request = checked_request(Objective(formula, shape, factor), scores[0], labels,
                                           weights, normalizers, pairs)
    if formula == SOFTMAX:
        request.n_classes, request.class_stride = scores.shape[0], scores.strides[0] // 8
    if loss is not None:
        request.loss = &loss[0]
        if row_losses is not None and 0 < row_losses.shape[0] == request.n_rows:
            request.row_losses = &row_losses[0]
    share(request, n_threads)


def differentiate(Formula formula, const double[:] scores, const double[::1] labels,
                  const double[::1] weights, const double[::1] normalizers, int output,
                  float[:, ::1] pairs, double shape=0.5, double factor=1, int n_threads=1):
    """Fill `pairs` [rows, 2] with one output's gradients and hessians, from its scores."""
    cdef Request request = checked_request(Objective(formula, shape, factor), scores, labels,
                                           weights, normalizers, pairs)
    request.output = output
    share(request, n_threads)


def normalize(const double[:, :] scores, double[::1] normalizers):
    """Set each row's normalizer to log(sum(exp(scores))); `scores` is [classes, rows]."""
    if normalizers.shape[0] != scores.shape[1] or not (scores.shape[0] and is_packed(scores[0])):
        raise ValueError("the inputs differ in shape")
    if scores.shape[1]:
        with nogil:
            normalize_rows(&scores[0, 0], scores.strides[0] // 8, scores.shape[0], scores.shape[1],
                           &normalizers[0])


def logarithm(double value):
    """The log of a positive normal number, the same on every processor."""
    log_all(&value, 1)
    return value


def exponential(double value):
    """The exp of a number of at most 700, the same on every processor."""
    exp_all(&value, 1)
    return value


def exponentiate(double[::1] values):
    """Replace each value by its `exponential`."""
    if values.shape[0]:
        with nogil:
            exp_all(&values[0], values.shape[0])


cdef void differentiate_rows(Objective objective, const double* scores, const double* labels,
                             const double* weights, const double* normalizers, int output,
                             Py_ssize_t n_rows, float* pairs) noexcept nogil:
    cdef Request request = Request(objective, n_rows, 1, scores, labels, weights, output, 0, 0,
                                   <double*>normalizers, pairs, NULL, NULL)
    run(&request)


cdef void normalize_rows(const double* scores, Py_ssize_t class_stride, Py_ssize_t n_classes,
                         Py_ssize_t n_rows, double* normalizers) noexcept nogil:
    cdef Request request = Request(Objective(SOFTMAX, 0, 1), n_rows, 1, scores, NULL, NULL, 0,
                                   n_classes, class_stride, normalizers, NULL, NULL, NULL)
    run(&request)


cdef bint is_packed(const double[:] scores) noexcept:
    return scores.shape[0] < 2 or scores.strides[0] == sizeof(double)


cdef Request checked_request(Objective objective, const double[:] scores,
                             const double[::1] labels, const double[::1] weights,
                             const double[::1] normalizers, float[:, ::1] pairs) except *:
    cdef Py_ssize_t n_rows = scores.shape[0]
    cdef Formula formula = objective.formula
    if (labels.shape[0] != n_rows or pairs.shape[0] != n_rows or pairs.shape[1] != 2
            or not is_packed(scores) or (weights is not None and weights.shape[0] != n_rows)
            or (formula == SOFTMAX and (normalizers is None or normalizers.shape[0] != n_rows))):
        raise ValueError("the inputs differ in shape")
    cdef Request request = Request(objective, n_rows, 1, NULL, NULL, NULL, 0, 0, 0, NULL, NULL,
                                   NULL, NULL)
    if n_rows:
        request.scores, request.labels, request.pairs = &scores[0], &labels[0], &pairs[0, 0]
        if weights is not None:
            request.weights = &weights[0]
        if formula == SOFTMAX:
            request.normalizers = <double*>&normalizers[0]
    return request


cdef int share(Request request, int n_threads) except -1:
    """Cut the rows into tasks. Each has an accumulator of its own for the loss."""
    cdef Py_ssize_t i, size = N_DIGITS + 1
    cdef int64_t* total = request.loss
    request.n_tasks = n_threads * (request.n_rows // (<Py_ssize_t>n_threads * MOST_TASK_ROWS) + 1)
    request.n_tasks = min(request.n_tasks, request.n_rows // FEWEST_TASK_ROWS)
    if n_threads == 1 or request.n_tasks < 2:
        with nogil:
            run(&request)
        return 0
    if total:
        request.loss = <int64_t*>allocate(request.n_tasks * size * sizeof(int64_t))
    with nogil:
        parallel_for(run_task, &request, request.n_tasks, n_threads)
        if total:
            for i in range(request.n_tasks * size):
                total[i % (N_DIGITS + 1)] += request.loss[i]
            free(request.loss)
    return 0


cdef void run_task(void* context, Py_ssize_t task) noexcept nogil:
    cdef Request own = (<Request*>context)[0]
    cdef Py_ssize_t start = own.n_rows * task // own.n_tasks
    own.n_rows = own.n_rows * (task + 1) // own.n_tasks - start
    own.scores += start
    own.labels += start
    own.pairs += 2 * start
    if own.weights:
        own.weights += start
    if own.normalizers:
        own.normalizers += start
    if own.row_losses:
        own.row_losses += start
    if own.loss:
        own.loss += task * (N_DIGITS + 1)
        memset(own.loss, 0, (N_DIGITS + 1) * sizeof(int64_t))
    run(&own)


cdef void run(Request* request) noexcept nogil:
    if current_tier() >= AVX2:
        evaluate_avx2(request)
    else:
        evaluate(request)


cdef void evaluate "ogive_evaluate"(void* context) noexcept nogil:
    cdef Request request = (<Request*>context)[0]
    cdef Py_ssize_t start = 0, i, count
    cdef Strip strip
    cdef float* pairs
    while start < request.n_rows:
        count = min(request.n_rows - start, <Py_ssize_t>STRIP)
        if request.n_classes:
            log_sum_exp(request.scores + start, request.class_stride, request.n_classes, count,
                        request.normalizers + start)
        if request.pairs:
            apply_formula(&request, start, count, &strip)
            pairs = request.pairs + 2 * start
            if request.weights:
                for i in range(count):
                    pairs[2 * i] = shortened(strip.gradients[i]) * request.weights[start + i]
                    pairs[2 * i + 1] = shortened(strip.hessians[i]) * request.weights[start + i]
                    strip.losses[i] *= request.weights[start + i]
            else:
                for i in range(count):
                    pairs[2 * i] = shortened(strip.gradients[i])
                    pairs[2 * i + 1] = shortened(strip.hessians[i])
        if request.row_losses:
            memcpy(request.row_losses + start, strip.losses, count * sizeof(double))
        if request.loss:
            add_many(request.loss, strip.losses, count)
        start += count


cdef inline void apply_formula(const Request* request, Py_ssize_t start, Py_ssize_t count,
                               Strip* out) noexcept nogil:
    """Each row's gradient, hessian and loss, for a weight of 1. The loss may be left unfinished
    unless it is measured."""
    cdef const double* scores = request.scores + start
    cdef const double* labels = request.labels + start
    cdef bint measures = request.loss != NULL
    cdef Objective objective = request.objective
    if objective.formula == SQUARED_ERROR:
        squared_error(scores, labels, count, out)
    elif objective.formula == LOGISTIC:
        logistic(scores, labels, count, measures, out)
    elif objective.formula == ABSOLUTE_ERROR:
        pinball(scores, labels, 1, 1, count, out)
    elif objective.formula == QUANTILE:
        pinball(scores, labels, objective.shape, 1 - objective.shape, count, out)
    elif objective.formula == POISSON:
        poisson(scores, labels, count, measures, out)
    elif objective.formula == HUBER:
        huber(scores, labels, objective.shape, objective.factor, count, out)
    elif objective.formula == GAMMA:
        gamma(scores, labels, objective.factor, count, measures, out)
    elif objective.formula == TWEEDIE:
        tweedie(scores, labels, objective.shape, objective.factor, count, measures, out)
    elif objective.formula == GIVEN:
        given(scores, labels, count, out)
    else:
        softmax(scores, labels, request.normalizers + start, request.output, count, out)
        if measures:
            cross_entropy(scores, request.class_stride, request.n_classes, labels,
                          request.normalizers + start, count, out)


cdef inline double shortened(double value) noexcept nogil:
    """Round to 20 bits. float32 then holds its product with a whole weight up to 16, so that such
    a weight grows the same tree as that many copies of the row."""
    cdef double scaled = value * (2.0 ** 33 + 1)
    return scaled - (scaled - value)


cdef inline void squared_error(const double* scores, const double* labels, Py_ssize_t count,
                               Strip* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out.gradients[i] = scores[i] - labels[i]
        out.hessians[i] = 1
        out.losses[i] = out.gradients[i] * out.gradients[i]


cdef inline void pinball(const double* scores, const double* labels, double too_low,
                         double too_high, Py_ssize_t count, Strip* out) noexcept nogil:
    """A score costs one of two rates for its distance. The hessian only stands for the weight."""
    cdef Py_ssize_t i
    for i in range(count):
        out.gradients[i] = ((too_high if scores[i] > labels[i] else 0)
                            - (too_low if scores[i] < labels[i] else 0))
        out.hessians[i] = 1
        out.losses[i] = out.gradients[i] * (scores[i] - labels[i])


cdef inline void poisson(const double* scores, const double* labels, Py_ssize_t count,
                         bint measures, Strip* out) noexcept nogil:
    """The loss is the deviance, which is 0 where the mean equals the label."""
    cdef Py_ssize_t i
    for i in range(count):
        out.hessians[i] = min(scores[i], 600.0)  # far past what is refused, and yet finite
        out.losses[i] = max(labels[i], 1e-300)
    exp_all(out.hessians, count)
    if measures:
        log_all(out.losses, count)
    for i in range(count):
        out.gradients[i] = out.hessians[i] - labels[i]
        out.losses[i] = 2 * (labels[i] * (out.losses[i] - scores[i]) + out.gradients[i])


cdef inline void huber(const double* scores, const double* labels, double delta, double factor,
                       Py_ssize_t count, Strip* out) noexcept nogil:
    """The hessian is that of reweighted least squares: the gradient over the error.

    The true one is 0 past delta. With 1 instead, no tree could move a score by more than delta.
    """
    cdef Py_ssize_t i
    cdef double error, distance, slope
    for i in range(count):
        error = scores[i] - labels[i]
        distance = max(fabs(error), 1e-300)
        slope = min(distance, delta)
        out.gradients[i] = factor * min(max(error, -delta), delta)
        out.hessians[i] = factor * (slope / distance)
        out.losses[i] = slope * (distance - 0.5 * slope)


cdef inline void gamma(const double* scores, const double* labels, double factor,
                       Py_ssize_t count, bint measures, Strip* out) noexcept nogil:
    """The loss is the deviance. The hessian is midway between the true one and its expectation, 1.

    Where labels are r times the mean, a step should be log(r). This one's, 2 (r - 1) / (r + 1), is
    close to that, while the true hessian's, 1 - 1 / r, overshoots without bound for a small r.
    """
    cdef Py_ssize_t i
    cdef double ratio
    for i in range(count):
        out.hessians[i] = min(-scores[i], 700.0)
        out.losses[i] = max(labels[i], 1e-300)
    exp_all(out.hessians, count)
    if measures:
        log_all(out.losses, count)
    for i in range(count):
        ratio = out.hessians[i] * labels[i]
        out.gradients[i] = factor * (1 - ratio)
        out.hessians[i] = factor * (0.5 + 0.5 * ratio)
        out.losses[i] = 2 * (scores[i] - out.losses[i] + (ratio - 1))


cdef inline void tweedie(const double* scores, const double* labels, double power, double factor,
                         Py_ssize_t count, bint measures, Strip* out) noexcept nogil:
    """The loss is the deviance, for a power strictly between 1 and 2.

    Past a power of 1.5, the label has only half the say in the hessian, as in `gamma`.
    """
    cdef Py_ssize_t i
    cdef double[STRIP] sizes, ratios  # mean ** (2 - power), and the label over the mean
    cdef double below = power - 1, above = 2 - power, say = min(below, 0.5)
    cdef double per_below = 1 / below, per_above = 1 / above
    for i in range(count):
        sizes[i], ratios[i] = min(above * scores[i], 700.0), min(-scores[i], 700.0)
        out.losses[i] = max(labels[i], 1e-300)
    exp_all(sizes, count)
    exp_all(ratios, count)
    for i in range(count):
        ratios[i] *= labels[i]
        out.gradients[i] = factor * sizes[i] * (1 - ratios[i])
        out.hessians[i] = factor * sizes[i] * (1 - say + say * ratios[i])
    if not measures:
        return
    log_all(out.losses, count)
    for i in range(count):
        out.losses[i] = min(above * out.losses[i], 700.0)
    exp_all(out.losses, count)
    for i in range(count):
        out.losses[i] = 2 * (sizes[i] * (ratios[i] * per_below + per_above)
                             - out.losses[i] * (per_below * per_above if labels[i] > 0 else 0))


cdef inline void given(const double* gradients, const double* hessians, Py_ssize_t count,
                       Strip* out) noexcept nogil:
    """The loss itself is unknown, and the squared gradient stands for it."""
    cdef Py_ssize_t i
    for i in range(count):
        out.gradients[i], out.hessians[i] = gradients[i], hessians[i]
        out.losses[i] = gradients[i] * gradients[i]


cdef inline void logistic(const double* scores, const double* labels, Py_ssize_t count,
                          bint measures, Strip* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef double lesser, side  # the smaller of the two probabilities; 1 if that is class 0's
    for i in range(count):
        out.hessians[i] = -fabs(scores[i])
    exp_all(out.hessians, count)
    for i in range(count):
        out.losses[i] = 1 + out.hessians[i]
        lesser, side = out.hessians[i] / out.losses[i], copysign(1, scores[i])
        out.gradients[i] = (0.5 + 0.5 * side - labels[i]) - side * lesser
        out.hessians[i] = lesser * (1 - lesser)
    if not measures:
        return
    log_all(out.losses, count)
    for i in range(count):
        out.losses[i] += (0.5 + copysign(0.5, scores[i]) - labels[i]) * scores[i]


cdef inline void softmax(const double* scores, const double* labels, const double* normalizers,
                         int output, Py_ssize_t count, Strip* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out.gradients[i] = out.losses[i] = scores[i] - normalizers[i]
    exp_all(out.gradients, count)
    for i in range(count):
        # Doubled, as in XGBoost: the diagonal alone would overshoot when all classes step at once.
        out.hessians[i] = 2 * out.gradients[i] * (1 - out.gradients[i])
        out.gradients[i] -= <int>labels[i] == output


cdef inline void cross_entropy(const double* scores, Py_ssize_t class_stride, Py_ssize_t n_classes,
                               const double* labels, const double* normalizers, Py_ssize_t count,
                               Strip* out) noexcept nogil:
    """Softmax's loss, from the scores of all classes. A label that has no score counts nothing."""
    cdef Py_ssize_t i, label
    for i in range(count):
        label = <Py_ssize_t>labels[i]
        out.losses[i] = (normalizers[i] - scores[label * class_stride + i]
                         if 0 <= label < n_classes else 0)


cdef inline void log_sum_exp(const double* scores, Py_ssize_t class_stride, Py_ssize_t n_classes,
                             Py_ssize_t count, double* normalizers) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double[STRIP] highest, terms, sums
    for i in range(count):
        highest[i], sums[i] = scores[i], 0
    for k in range(1, n_classes):
        for i in range(count):
            highest[i] = max(highest[i], scores[k * class_stride + i])
    for k in range(n_classes):
        for i in range(count):
            terms[i] = scores[k * class_stride + i] - highest[i]
        exp_all(terms, count)
        for i in range(count):
            sums[i] += terms[i]
    log_all(sums, count)
    for i in range(count):
        normalizers[i] = highest[i] + sums[i]
