project(
  'fastboost-trees',
  'c', 'cython',
  version: '0.1.0.dev0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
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
  levels = {get_option('level'): levels[get_option('level')]}
endif

subdir('src_cython')
install_subdir('fastboost', install_dir: py.get_install_dir(), install_tag: 'python-runtime',
               exclude_directories: ['__pycache__'])
