#include "slug.h"

#include <stdlib.h>
#include <string.h>

char *slug(const char *title) {
    char *result = calloc(strlen(title) + 1, 1);
    for (size_t at = 0; title[at]; at++) result[at] = title[at] == ' ' ? '-' : title[at] | 32;
    return result;
}
