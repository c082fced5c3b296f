module cart
contains
  subroutine run()
    call inner()
  contains
    subroutine inner()
    end subroutine
  end subroutine
end module

module till
contains
  subroutine run()
  end subroutine
end module

subroutine alone()
end subroutine
