#pragma once

namespace picket::sentry {

class Kernel;

// Finds which files the guest still holds or maps, and has OpenFiles forget the rest.
void SweepOpenFiles(Kernel& kernel);

}  // namespace picket::sentry
