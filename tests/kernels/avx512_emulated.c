/* Runs the AVX-512 searches on a processor that has only AVX2. */
#include "emulation.h"

#include <stdio.h>

#include "base/search_wide.h"

enum { VALUES = 576 };

static int wrong, checked;

static void check_floats(void) {
    float values[VALUES], tree[19 * 16];
    int32_t codes[VALUES];
    uint8_t bytes[VALUES];
    for (int i = 0; i < VALUES; i++) values[i] = (i * 37 % VALUES) / 2.0f - 3;
    values[5] = NAN, values[6] = INFINITY, values[7] = -INFINITY;
    for (int n_edges = 0; n_edges <= 255; n_edges++) {
        float edges[255];
        for (int i = 0; i < n_edges; i++) edges[i] = i;
        ogive_plant_tree(tree, edges, n_edges);
        ogive_search_tree_avx512(tree, n_edges, values, VALUES, 999, codes, 0, (char *)values);
        ogive_search_tree_avx512(tree, n_edges, values, VALUES, 255, bytes, 1, (char *)values);
        for (int i = 0; i < VALUES; i++, checked++) {
            int below = 0;
            for (int k = 0; k < n_edges; k++) below += edges[k] < values[i];
            wrong += codes[i] != (isnan(values[i]) ? 999 : below);
            wrong += bytes[i] != (isnan(values[i]) ? 255 : below);
        }
    }
}

/* The values are the edges and their neighbours in float64, which float32 cannot tell apart. */
static void check_doubles(double step, int are_rounded) {
    double edges[256], values[VALUES];
    float rounded[255], tree[19 * 16];
    uint8_t bytes[VALUES];
    for (int i = 0; i < 256; i++) edges[i] = (i - 90) * step;
    for (int i = 0; i < 255; i++) rounded[i] = rounded_up(edges[i]);
    for (int n_edges = 0; n_edges <= 255; n_edges++) {
        for (int i = 0; i < VALUES; i++) {
            const double edge = edges[(i * 37 + n_edges) % 256];
            values[i] = nextafter(edge, edge + i % 3 - 1);
        }
        values[5] = NAN, values[6] = INFINITY, values[7] = -INFINITY;
        values[8] = 1e300, values[9] = -1e300, values[10] = -0.0;
        ogive_plant_tree(tree, rounded, n_edges);
        ogive_search_wide_avx512(tree, n_edges, are_rounded ? edges : NULL, values, VALUES, 255,
                                 bytes, (char *)values);
        for (int i = 0; i < VALUES; i++, checked++) {
            int below = 0;
            for (int k = 0; k < n_edges; k++) below += edges[k] < values[i];
            wrong += bytes[i] != (isnan(values[i]) ? 255 : below);
        }
    }
}

int main(void) {
    check_floats();
    check_doubles(0.25, 0);
    check_doubles(0.1, 1);
    printf("%d wrong of %d\n", wrong, checked);
}
