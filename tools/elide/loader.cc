// SPDX-License-Identifier: MIT
/*
 * elide.so, the one file that every clang is given. A plugin fits only the LLVM library that it was
 * linked with, and crashes any other. So each is installed under that library's name, and this,
 * which uses nothing of LLVM's, loads the one for the library that the compiler runs on.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define ENTRY "llvmGetPassPluginInfo"

/*
 * The start of LLVM's PassPluginLibraryInfo, whose size varies. C++ builds a result that cannot be
 * copied in the caller's own memory, so the plugin's whole answer passes through. C may copy it.
 */
struct plugin_info {
	explicit plugin_info(uint32_t version) : api_version(version)
	{
	}
	plugin_info(const plugin_info &) = delete;

	uint32_t api_version;
};

/* The file that holds @symbol, or "" if that is not known. */
static const char *file_of(const void *symbol)
{
	Dl_info info;

	return symbol && dladdr(symbol, &info) ? info.dli_fname : "";
}

static const char *last_part(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static void *open_plugin()
{
	const char *own = file_of(reinterpret_cast<void *>(open_plugin));
	const char *llvm = last_part(file_of(dlsym(RTLD_DEFAULT, "LLVMContextCreate")));
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%.*selide-for-%s", int(last_part(own) - own), own, llvm);
	return dlopen(path, RTLD_NOW);
}

__attribute__((visibility("default"))) plugin_info forward() __asm__(ENTRY);

plugin_info forward()
{
	void *plugin = open_plugin();
	void *entry = plugin ? dlsym(plugin, ENTRY) : nullptr;

	if (entry)
		return reinterpret_cast<plugin_info (*)()>(entry)();

	fprintf(stderr,
		"marklock-elide: no plugin fits this compiler: %s\n"
		"marklock-elide: install marklock with the development files of this compiler's LLVM present,\n"
		"marklock-elide: or take the flags from `pkg-config --cflags marklock`\n",
		dlerror());
	/* No LLVM has this version, so clang ends with an error of its own. */
	return plugin_info(0);
}
