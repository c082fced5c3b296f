! Solves a linear system and finds eigenvalues with LAPACK, and formats the results.
program work
  implicit none
  integer, parameter :: n = 37
  real(8) :: a(n, n), b(n, n), values(n), scratch(8 * n)
  integer :: pivots(n), info
  character(200) :: line
  call random_number(a)
  b = matmul(a, transpose(a))
  call dgesv(n, n, a, n, pivots, b, n, info)
  call dsyev('V', 'U', n, b, n, values, scratch, size(scratch), info)
  write (line, '(3es14.5, i4)') maxval(values), sum(cshift(b, 2)), norm2(a), maxloc(values)
  read (line, *) values(1:3)
  print *, trim(adjustl(line)), pack(values, values > 1)
end program
