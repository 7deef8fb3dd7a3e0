#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/cases/case_spec.hpp"

// Two runs with the same flags are the same sweep only if the files behind those flags are the same too. These digests
// catch a rebuilt kernel or an edited file. They are not meant to resist forgery.
namespace rnntlab::harness {

/// The lengths files that these cases read, and the files of their case folders.
std::vector<std::string> files_behind(const std::vector<CaseSpec>& cases);

/// A digest of each file, by its path.
std::map<std::string, std::string> file_digests(const std::vector<std::string>& paths);

/// The same for the files behind these cases. A lengths file's covers only the rows that are used.
std::map<std::string, std::string> case_digests(const std::vector<CaseSpec>& cases);

/// One digest for all of these files, whatever their paths and order.
std::string code_digest(const std::vector<std::string>& files);

/// The shared libraries that this process has loaded.
std::vector<std::string> loaded_libraries();

/// The files that hold the harness and the built-in backends. Their digest tells apart two builds of one commit.
std::vector<std::string> own_code_files();

}  // namespace rnntlab::harness
