// The transform `piecewise`. A number becomes one ramp for each stretch between two boundaries, so
// that a linear layer over the ramps is any function that is linear within each stretch.
#pragma once

#include <span>
#include <vector>

namespace oarlock {

// Boundaries from the least to the greatest of `sorted`, which are finite, with about equally many
// numbers in each of about `stretches` stretches. A number that is so common that it would fill a
// stretch is a boundary, and so is the next, so that it has an effect of its own.
std::vector<double> FitBoundaries(std::span<const double> sorted, int stretches);

// For a number of which a sample shows only one value, or none. Later rows may have others, so
// there are up to `stretches` stretches around it, each about ten times as long as the one before.
std::vector<double> BoundariesAround(double number, int stretches);

// Appends as many inputs as there are boundaries: the ramps, and then 1 if `x` is NaN. A ramp rises
// by 1 over its stretch, and is shifted so that its mean is about 0. With NaN, all ramps are 0.
void AppendPiecewise(std::span<const double> boundaries, double x, std::vector<float>& inputs);

}  // namespace oarlock
