project(
  'fastboost-trees',
  'c', 'cython',
  version: '0.1.0.dev0',
  meson_version: '>=1.3',
  # Free-threaded Python has no stable ABI before 3.15, so the wheels opt in to it.
  default_options: ['buildtype=release', 'c_std=c11', 'python.allow_limited_api=false'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
msvc = cc.get_argument_syntax() == 'msvc'

# No fused or reordered arithmetic, so that every level gives the same bits. Traps and errno are
# never read, and dropping them lets loops with conditions vectorise.
c_args = msvc ? ['/fp:precise'] : [
  '-ffp-contract=off', '-fno-trapping-math', '-fno-math-errno', '-fno-strict-aliasing',
  '-funroll-loops',
]
if cc.get_id() == 'gcc'
  # The kernels are one large unit, where GCC would stop inlining exp and log into their loops.
  c_args += '--param=inline-unit-growth=400'
elif cc.get_id() == 'clang-cl'
  c_args += '/clang:-ffp-contract=off'
elif msvc and cc.version().version_compare('<19.30')
  error('Visual Studio 2022 or later is needed: earlier ones fuse arithmetic under /fp:precise.')
endif
if get_option('checked')
  c_args += '-DFASTBOOST_CHECKED'
endif

levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'v3': msvc ? ['/arch:AVX2'] : ['-march=x86-64-v3'],
    'v4': msvc ? ['/arch:AVX512'] : ['-march=x86-64-v4', '-mprefer-vector-width=512'],
  }
endif
if get_option('level') != 'all'
  assert(get_option('level') in levels, 'The levels v3 and v4 are only for x86-64.')
  levels = {get_option('level'): levels[get_option('level')]}
endif

openmp_prefix = get_option('openmp_prefix')
if openmp_prefix == ''
  openmp = dependency('openmp', language: 'c')
else
  # Meson itself would look for Homebrew's copy, which runs only on the macOS that it was built on.
  openmp = declare_dependency(
    compile_args: ['-Xpreprocessor', '-fopenmp', '-I' + openmp_prefix / 'include'],
    dependencies: cc.find_library('omp', dirs: openmp_prefix / 'lib'),
  )
endif

subdir('src_cython')
install_subdir('fastboost', install_dir: py.get_install_dir(), install_tag: 'python-runtime',
               exclude_directories: ['__pycache__'])
