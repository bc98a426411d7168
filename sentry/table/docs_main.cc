#include <unistd.h>

#include "base/fd.h"
#include "sentry/table/docs.h"

int main() { return picket::WriteAll(STDOUT_FILENO, picket::sentry::SyscallsPage()).ok() ? 0 : 1; }
