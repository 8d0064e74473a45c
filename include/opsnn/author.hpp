// Adds operators from outside the library. Header-only C++20; docs/authoring.md is the guide.
//
//   OPSNN_PLUGIN {
//     AddVectorFormula(definition, formula, reference);  // The engines do the rest.
//     AddFormula(definition, formula, reference);        // Likewise, around any code on floats.
//     AddComposite(definition, compose, reference);      // A function of other operators.
//     AddKernel(definition, tiling, kernel, reference);  // sim checks what you wrote.
//   }
#ifndef OPSNN_AUTHOR_HPP_
#define OPSNN_AUTHOR_HPP_

#include "opsnn/author/compose.hpp"
#include "opsnn/author/formula.hpp"
#include "opsnn/author/kernel.hpp"
#include "opsnn/author/operator.hpp"

#endif  // OPSNN_AUTHOR_HPP_
