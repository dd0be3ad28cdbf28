# Builds the stand-in driver and the kernels' CPU twin into $(OUT), and PyCUDA against them.
# Run from the repository's root, through its Makefile.
HERE := tests/standin
OUT := build/standin
SITE := $(shell $(PYTHON) -c 'import site; print(site.getsitepackages()[0])')
CUDA := $(SITE)/nvidia/cu13
FLAGS := -std=c++17 -O2 -g1 -fPIC -fno-strict-aliasing -isystem $(CUDA)/include
# Each memory access calls the driver, and one that is misaligned traps.
CHECKED := -ffp-contract=off -fsanitize=kernel-address,alignment -fsanitize-undefined-trap-on-error \
	--param asan-instrumentation-with-call-threshold=0 --param asan-stack=0 --param asan-globals=0
KERNELS := $(patsubst cuda/%.cu,$(OUT)/%.o,$(wildcard cuda/*.cu))
PYCUDA := pycuda-2026.1

.SECONDARY:
all: $(OUT)/libcuda.so.1 $(OUT)/kernels.so

# Python binds every symbol at import, so each one that PyCUDA names must exist.
$(OUT)/libcuda.so.1: $(HERE)/driver.cpp $(HERE)/blocks.cpp $(HERE)/*.h $(SITE)/pycuda/driver.py | $(OUT)
	nm -Du $(SITE)/pycuda/_driver*.so | awk '$$2 ~ /^cu/ { print "extern \"C\" __attribute__((weak)) int " $$2 "() { return 801; }" }' >$(OUT)/unsupported.cpp
	$(CXX) $(FLAGS) -shared -Wno-deprecated-declarations -fcf-protection=none $(filter %.cpp,$^) $(OUT)/unsupported.cpp -Wl,-soname,libcuda.so.1 -o $@

$(OUT)/kernels.so: $(KERNELS) $(OUT)/libcuda.so.1
	$(CXX) -shared $^ -o $@

# The checks are renamed so that they reach the driver even where AddressSanitizer is loaded.
$(OUT)/%.o: cuda/%.cu cuda/*h $(HERE)/*.h | $(OUT)
	{ echo '#include "$<"'; \
	  sed -nE 's/^(INDEX|TASK)_KERNEL\((\w+)\).*/EXPORT_KERNEL(\2)/p' $<; } >$(OUT)/$*.cpp
	$(CXX) $(FLAGS) $(CHECKED) -I. -include $(HERE)/cuda_on_cpu.h -c $(OUT)/$*.cpp -o $@
	objcopy $$(nm -u $@ | sed -n 's/.*__asan_\(\(load\|store\).*\)/--redefine-sym __asan_\1=standin_\1/p') $@

# PyCUDA has no wheels. It links to a driver, for which an empty library of that name will do.
$(SITE)/pycuda/driver.py: | $(OUT)
	$(PYTHON) -m pip download -q --no-deps --no-build-isolation -d $(OUT) $(subst -,==,$(PYCUDA))
	tar -xf $(OUT)/$(PYCUDA).tar.gz -C $(OUT)
	$(CC) -shared -xc /dev/null -Wl,-soname,libcuda.so.1 -o $(OUT)/$(PYCUDA)/libcuda.so
	printf '%s\n' 'CUDA_ROOT = "$(CUDA)"' 'CUDADRV_LIB_DIR = ["."]' 'CUDA_ENABLE_CURAND = False' \
	  'CXXFLAGS = ["-O0", "-g0", "-w"]' 'LDFLAGS = ["-Wl,--no-as-needed", "-L.", "-lcuda"]' >$(OUT)/$(PYCUDA)/siteconf.py
	$(PYTHON) -m pip install -q --no-build-isolation $(OUT)/$(PYCUDA)

$(OUT):
	mkdir -p $@
